"""Give a result a graph, although the tensors that lay between it and its inputs were never made.

All the ops that led to it, back to the nearest tensors that do exist, are a *region*. A region
becomes a single op of the ordinary graph. Its vjp runs those ops again, and then backpropagates.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from minigrad.autograd import elementwise, graph
from minigrad.autograd.mode import recording
from minigrad.autograd.op import Op
from minigrad.autograd.tensor import Tensor
from minigrad.backend.program import Program, Value
from minigrad.backend.recorded import Recorded, as_value
from minigrad.compiler.origins import Origin
from minigrad.compiler.paths import Step, runner_of
from minigrad.compiler.pending import tensor_of
from minigrad.support.observers import observing_only


class Region:
    """The ops that lead to the stand-in `result` from the stand-ins in `origins`."""

    def __init__(self, result: Tensor, origins: dict[Tensor, Origin]) -> None:
        inner, unvisited = {result}, [result]
        variables: dict[int, Tensor] = {}  # the inputs that get a gradient, by their `id`
        others: dict[int, Any] = {}
        while unvisited:
            node = unvisited.pop()._node
            for i, x in enumerate(node.inputs):
                has_vjp = node.op.variadic or node.op.vjps[i]
                if not (has_vjp and isinstance(x, Tensor) and x.requires_grad):
                    if isinstance(x, Tensor | Recorded | np.ndarray):
                        others[id(x)] = x
                elif x in origins:
                    variables[id(x)] = x
                elif x not in inner:
                    inner.add(x)
                    unvisited.append(x)

        self._inner = sorted(inner, key=lambda tensor: tensor._node.time)
        self._inputs = list((variables | others).values())
        self._variables = len(variables)
        # Each input is a tensor that exists, or a constant that the program must hand out.
        self._sources: list[Any] = [_source(x, origins) for x in self._inputs]
        self.constants = [source for source in self._sources if isinstance(source, Value)]
        self._lock = threading.Lock()  # the vjp may run long after the call, in any thread
        self._backward: tuple[Step, Any] | None = None

        def compiled(*inputs: Any) -> Any:
            return self._forward(inputs)

        self._op = Op(compiled, (self._vjp,))

    def node(self, tensors: dict[Origin, Any], arrays: dict[Value, Any], time: int) -> graph.Node:
        """Make the result's node, from the tensors and the constants of one run."""
        inputs, values = [], []
        for i, source in enumerate(self._sources):
            if type(source) is Origin:
                x = tensors.get(source, source.leaf)
            else:
                x = _copy(arrays[source], source, self._inputs[i])
            inputs.append(x)
            values.append(x._data if isinstance(x, Tensor) else x)
        return graph.Node(self._op, tuple(inputs), tuple(values), {}, time)

    def _forward(self, inputs: Any) -> Any:
        values = dict(zip(map(id, self._inputs), inputs, strict=True))
        for tensor in self._inner:
            node = tensor._node
            arguments = [values.get(id(x), x) for x in node.inputs]
            values[id(tensor)] = node.op(*arguments, **node.static)
        return values[id(self._inner[-1])]

    def _vjp(self, g: Any, out: Any, *inputs: Any) -> list[Any]:
        n = self._variables
        if isinstance(out, Tensor):  # with create_graph
            # One input may depend on another. Here each gets only its own share, by way of a twin.
            with observing_only():
                twins = [elementwise.astype(x, x.dtype) for x in inputs[:n]]
                shares = self._shares(g, twins, inputs[n:])
        else:
            with self._lock:
                shares = self._compiled_shares(np.asarray(g), *inputs)
        return [*shares, *[None] * (len(inputs) - n)]

    def _compiled_shares(self, *arrays: Any) -> list[Any]:
        if self._backward is None:
            step = Step(Step(), arrays)
            is_good = step.record(self._plain_shares, [x.stand_in for x in step.inputs], {})
            results = [x.value for x in step.results]
            self._backward = step, is_good and runner_of(Program(step.instructions, results))
        step, runner = self._backward
        if not runner:
            with observing_only():
                return [x._data for x in self._plain_shares(*arrays)]
        for i, origin in enumerate(step.inputs):
            origin.inbox[...] = arrays[i]
        runner.run()
        return [*map(np.ndarray.copy, runner.results)]

    def _plain_shares(self, g: Any, *inputs: Any) -> list[Tensor]:
        leaves = [tensor_of(x, requires_grad=True) for x in inputs[: self._variables]]
        return list(map(tensor_of, self._shares(g, leaves, inputs[self._variables :])))

    def _shares(self, g: Any, xs: list[Tensor], others: Any) -> list[Any]:
        with recording(True):
            result = self._forward([*xs, *others])
        found = graph.gradients_of(result, g, xs) if xs else {}
        return [found.get(x) for x in xs]


def _source(x: Any, origins: Mapping[Tensor, Origin]) -> Origin | Value:
    if isinstance(x, Tensor):
        return origins.get(x) or as_value(x._data)
    return as_value(x)


def _copy(array: np.ndarray, value: Value, stand_in: Any) -> Any:
    """Copy a constant out of the program's memory, in the form that its stand-in has."""
    if isinstance(stand_in, Tensor):
        return tensor_of(array.copy(), cut_by=stand_in._marks.cut_by)
    return float(array) if value.is_number else array.copy()
