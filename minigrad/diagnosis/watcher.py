"""The `Watcher`: the observer behind `explain`.

Each ``on_`` method lets the announced function run, returns its result unchanged, and shows the
checks what happened.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from minigrad import optim
from minigrad.autograd.graph import node_of
from minigrad.autograd.op import Op, Value
from minigrad.autograd.tensor import Tensor
from minigrad.diagnosis import broadcasting, coverage, logits, nonfinite, running_sums, steps
from minigrad.diagnosis.guarded import HeldBack
from minigrad.diagnosis.ledger import open_ledger
from minigrad.diagnosis.nonfinite import is_finite
from minigrad.diagnosis.origins import Origins
from minigrad.diagnosis.places import Place, here, is_students_call, note_making, place_of
from minigrad.diagnosis.report import Reporter, message
from minigrad.nn import Module
from minigrad.observers import Proceed
from minigrad.optim.base import BaseOptimizer
from minigrad.optim.slots import Slot
from minigrad.param import tick


class Watcher:
    def __init__(self) -> None:
        self.block = here()
        self.ledger = open_ledger()
        self.steps_before = self.ledger.steps
        self.reporter = Reporter()
        self.origins = Origins()
        self.models: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()

        # What is under way. Each of these is set by `_during`, and so is put back on any exit.
        self.paths: dict[int, str] | None = None  # the running model's modules, by id
        self.layer = self.loss = ""
        self.backward_at: Place | None = None
        self.vjp_at: Place | None = None  # the forward line of the op whose vjp is running
        self.blame: dict[Tensor, str] = {}  # why a tensor's gradient is not finite
        self.held_back: HeldBack | None = None

    def conclude(self) -> None:
        coverage.check(self.ledger, self.block, self.steps_before, self.reporter)

    def leave(self) -> None:
        self.ledger.close()

    @contextlib.contextmanager
    def _during(self, **values: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(before)

    # The forward pass

    def on_op(self, proceed: Proceed, op: Op, inputs: tuple[Value, ...], static: Any) -> Value:
        if not any(isinstance(x, Tensor) for x in inputs):
            return proceed(op, inputs, static)
        with np.errstate(all="ignore"):  # NumPy's own warning would name a line of the library
            result = proceed(op, inputs, static)
        place = self.vjp_at or here(self.layer, self.loss)
        making = node_of(result) and note_making(result, place)
        if self.vjp_at:  # a backward pass that records a graph is judged by its results
            return result

        if not is_finite(result):
            self._not_finite(result, nonfinite.made_forward(op, inputs, static, result, place))
        broadcasting.check(op, inputs, place, self.origins, self.reporter)
        logits.check_op(op, inputs, static, place, self.origins, self.reporter)
        if making:
            last_backward = max(self.ledger.last_backward, self.ledger.opened)
            running_sums.check(result, making, last_backward, self.reporter)
        self.origins.note(op, inputs, result)
        return result

    def on_loss(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> Value:
        with self._during(loss=proceed.__name__):
            result = proceed(*args, **kwargs)
        scores = args[0] if args else kwargs["input"]
        logits.check_loss(proceed.__name__, scores, here(), self.origins, self.reporter)
        return result

    def _not_finite(self, result: Tensor, made: str | None) -> None:
        if held := self.held_back:
            held.made = held.made or made
            if node_of(result) and result.size == 1 and np.isnan(result.item()):
                held.passed_on = held.passed_on or nonfinite.trace_to_source(result)
        elif made:
            raise FloatingPointError(made)

    def on_module(self, proceed: Proceed, module: Module, /, *args: Any, **kwargs: Any) -> Any:
        paths = self.paths
        if paths is None:  # the outermost module
            self._note_inputs([*args, *kwargs.values()])
            paths = {}
            # A model that cannot list its parts, as one that holds itself, can still be called.
            with contextlib.suppress(TypeError, ValueError):
                paths = self._meet(module)
        layer = ""  # in a student's own module, the line says enough
        if type(module).__module__.startswith("minigrad."):
            kind, path = type(module).__name__, paths.get(id(module))
            layer = f"{path!r} ({kind})" if path else kind
        with self._during(paths=paths, layer=layer):
            return proceed(module, *args, **kwargs)

    def _meet(self, model: Module) -> dict[int, str]:
        """Learn the names of a model's parameters, and return those of its modules."""
        if id(model) not in self.models:
            self.models[id(model)] = model
            for name, parameter in model.named_parameters():
                if parameter.requires_grad:
                    entry = self.ledger.entry(parameter)
                    if not entry.in_module or len(name) > len(entry.name):  # the fullest path
                        entry.name, entry.in_module = name, True
        return {id(module): name for name, module in model.named_modules()}

    def _note_inputs(self, values: Collection[Value]) -> None:
        for x in values:
            if isinstance(x, Tensor) and x.is_leaf and x.requires_grad:
                self.ledger.entry(x).is_input = True

    # The backward pass

    def on_backward(self, proceed: Proceed, loss: Tensor, gradient: Any = None) -> None:
        if node_of(loss) and loss.size == 1 and not is_finite(loss):
            raise FloatingPointError(nonfinite.trace_to_source(loss))
        with self._during(backward_at=here()):
            proceed(loss, gradient)

    def on_backpropagate(
        self,
        proceed: Proceed,
        root: Tensor,
        gradient: Value,
        targets: Collection[Tensor] = (),
        create_graph: bool = False,
    ) -> dict[Tensor, Value]:
        held, targets = self.held_back, set(targets)
        # Conjugate gradient multiplies by a NaN vector on purpose, and discards the product.
        is_excused = held is not None and (held.is_searching() or not is_finite(gradient))
        if held and held.made and not is_excused:
            raise FloatingPointError(held.made)  # the step is going ahead with it
        backward_at = self.backward_at
        with self._during(blame={}, backward_at=None), np.errstate(all="ignore"):
            gradients = proceed(root, gradient, targets, create_graph)
            # Only now is it a fault: relu, say, may have dropped an infinite gradient on the way.
            for x, g in gradients.items():
                is_wanted = x in targets if targets else x.is_leaf
                if is_wanted and not is_excused and not is_finite(g):
                    raise FloatingPointError(self.blame.get(x) or _unblamed())
        self._note_inputs(targets)
        steps.note_grad(self.ledger, targets)
        if backward_at:
            steps.note_backward(self.ledger, gradients, backward_at)
        return gradients

    def on_vjp(self, proceed: Proceed, tensor: Tensor, g: Value, *options: Any) -> Any:
        with self._during(vjp_at=place_of(tensor) or here()):
            shares = proceed(tensor, g, *options)
        for i, share, _ in shares:
            x = node_of(tensor).inputs[i]
            if x not in self.blame and not is_finite(share):
                if is_finite(g):
                    self.blame[x] = nonfinite.made_backward(tensor, g, share)
                else:
                    self.blame[x] = self.blame.get(tensor) or _unblamed()
        return shares

    def on_read_grad(self, proceed: Proceed, tensor: Tensor) -> Any:
        if is_students_call():
            self._note_inputs([tensor])
        return proceed(tensor)

    # The optimizers

    def on_hold(self, proceed: Proceed, slots: Collection[Slot]) -> None:
        proceed(slots)
        self.ledger.held.update(slot.param for slot in slots)

    def on_zero_grad(self, proceed: Proceed, *args: Any, **kwargs: Any) -> None:
        proceed(*args, **kwargs)
        self.ledger.last_zeroing = tick(), here()

    def on_step(self, proceed: Proceed, opt: optim.Optimizer, *keys: str) -> None:
        steps.watch_step(self.ledger, opt, keys, lambda: proceed(opt, *keys), here(), self.reporter)

    def on_guarded_step(
        self, proceed: Proceed, opt: BaseOptimizer, /, *args: Any, **kwargs: Any
    ) -> Any:
        held_back = HeldBack(opt)
        try:
            with self._during(held_back=held_back):
                return proceed(opt, *args, **kwargs)
        except (optim.NaNLoss, optim.NaNConstraint) as error:
            held_back.raise_explained(error)
            raise


def _unblamed() -> str:
    return message(
        "A gradient is not finite, though no vjp made it so.",
        here(),
        "Either the gradient= passed in was not finite, or a sum of gradients overflowed.",
    )
