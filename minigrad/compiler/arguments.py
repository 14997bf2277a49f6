"""A call's arguments, split into the inputs of a program and the key that picks the program."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from minigrad.autograd import graph
from minigrad.autograd.leaves import tensor_around
from minigrad.autograd.op import array_of, as_array
from minigrad.autograd.tensor import Tensor
from minigrad.compiler import errors
from minigrad.compiler.program import Buffer, leaves, map_nested, own_copy
from minigrad.compiler.tape import Tape
from minigrad.devices import device_of, is_on_gpu
from minigrad.param import is_held


class Arguments:
    """Arrays, Tensors and floats are `inputs`, which a program reads at each call.

    Their shapes and types are in the `key`, and so is the value of every other argument.
    """

    __slots__ = ("args", "inputs", "key", "kwargs", "outside_graphs", "tensors")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.inputs: list[Any] = []
        self.tensors: dict[int, Tensor] = {}  # by the position of their array among the inputs
        key: list[Any] = [graph.mode.recording]
        for x in args:
            key.append(self._describe(x))
        self.key = tuple(key)
        if kwargs:
            self.key += (self._describe(kwargs),)

    def _describe(self, x: Any) -> Any:
        """Add the inputs in `x` to the list, and return its part of the key."""
        kind = type(x)
        if kind is np.ndarray and not x.dtype.hasobject:
            self.inputs.append(x)
            return x.shape, x.dtype
        if kind is float or isinstance(x, np.floating):
            self.inputs.append(x)
            return kind
        if isinstance(x, Tensor):
            return self._describe_tensor(x)
        if kind is dict:
            return kind, tuple(x), self._describe(list(x.values()))
        if kind is tuple or kind is list or (isinstance(x, tuple) and hasattr(x, "_fields")):
            return kind, *map(self._describe, x)
        if hasattr(x, "iloc"):
            raise errors.refusal(
                "the methods of pandas, so it takes no DataFrame or Series as an argument",
                errors.students_line(None),
                "Pass table.to_numpy(float), or the arrays that mg.batches gives.",
            )
        if _is_array_like(x):
            self.inputs.append(array := as_array(x))
            return array.shape, array.dtype, device_of(array)
        return (kind, x) if isinstance(x, Hashable) else id(x)

    def _describe_tensor(self, x: Tensor) -> Any:
        if _is_parameter(x):  # an optimizer has its address, so the program must use that too
            return id(x)
        if earlier := [i for i, tensor in self.tensors.items() if tensor is x]:
            return "the same as", earlier[0]
        self.tensors[len(self.inputs)] = x
        self.inputs.append(array_of(x))
        if (grad := _grad_of(x)) is not None:
            self.inputs.append(grad)
        return Tensor, x.shape, x.dtype, x.device, x.requires_grad, x.is_leaf

    def recorded_on(self, tape: Tape) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return the arguments with a recorded copy in the place of each input."""
        copies = (tape.argument(own_copy(x)) for x in self.inputs)
        tensors: dict[int, Tensor] = {}
        self.outside_graphs: list[Buffer] = []

        def replace(x: Any) -> Any:
            if isinstance(x, Tensor):
                if not _is_parameter(x) and id(x) not in tensors:
                    tensors[id(x)] = self._stand_in(x, copies)
                return tensors.get(id(x), x)
            return next(copies) if Arguments((x,), {}).inputs else x

        def replace_inside(x: Any) -> Any:  # a list with no input in it stays the caller's own list
            return map_nested(replace, x) if Arguments((x,), {}).inputs else x

        return (
            tuple(map(replace_inside, self.args)),
            {name: replace_inside(x) for name, x in self.kwargs.items()},
        )

    def _stand_in(self, x: Tensor, copies: Iterator[Any]) -> Tensor:
        data = next(copies)
        if not x.requires_grad:
            return tensor_around(data, is_leaf=x.is_leaf)
        grad = next(copies) if x.is_leaf else np.zeros_like(data)
        if not x.is_leaf:
            self.outside_graphs.append(grad.value.buffer)
        return tensor_around(data, grad)

    def write_back(self, i: int, values: Any) -> None:
        """Pass on a change that the function made in place to input `i`."""
        if i in self.tensors:
            self.tensors[i].data = values
        else:
            self.inputs[i][...] = values

    def fixed(self, function: Any) -> dict[str, Any]:
        """Return the arguments, and the parts of arguments, that are no inputs, by name."""
        found: dict[str, Any] = {}
        for name, argument in self._named(function):
            parts = leaves(argument) if Arguments((argument,), {}).inputs else [argument]
            fixed = [x for x in parts if not Arguments((x,), {}).inputs]
            found |= {name + f"[{i}]" * (i > 0): x for i, x in enumerate(fixed)}
        return found

    def input_names(self, function: Any) -> list[str]:
        """Name each input after the function's argument that it came in."""
        names: list[str] = []
        so_far = Arguments((), {})
        for name, argument in self._named(function):
            so_far._describe(argument)
            for i in range(len(names), len(so_far.inputs)):
                is_grad = i - 1 in so_far.tensors and so_far.inputs[i] is _grad_of(
                    so_far.tensors[i - 1]
                )
                names.append(name + "_grad" * is_grad)
        return names

    def _named(self, function: Any) -> list[tuple[str, Any]]:
        names = []
        with contextlib.suppress(ValueError):  # a function written in C may not name its arguments
            parameters = inspect.signature(getattr(function, "forward", function)).parameters
            names = [p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        names += [f"argument{i}" for i in range(len(names), len(self.args))]
        return [*zip(names, self.args, strict=False), *self.kwargs.items()]


def _grad_of(x: Tensor) -> Any:
    return x.grad if x.is_leaf and x.requires_grad else None


def _is_parameter(x: Tensor) -> bool:
    return x.requires_grad and x.is_leaf and is_held(x.param)


def _is_array_like(x: Any) -> bool:
    """Tell whether `x` is a GPU array, or an array of a class of its own."""
    is_table = hasattr(type(x), "__array__") and not isinstance(x, np.generic)
    return is_table or is_on_gpu(x)
