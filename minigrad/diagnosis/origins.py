"""Remember which op a tensor came from, with or without a graph, for as long as it lives."""

from __future__ import annotations

import weakref

from minigrad.autograd.op import Op, Value
from minigrad.autograd.tensor import Tensor

NEW_AXIS = "new axis"
SQUASHINGS = ("softmax", "sigmoid")
_REMEMBERED = {*SQUASHINGS, "sum"}
_REARRANGING = {"reshape", "getitem", "gather", "transpose", "swapaxes", "astype", "transfer"}


class Origins:
    def __init__(self) -> None:
        # Keyed by id, because == on Tensors compares entries. An entry goes when its tensor does.
        self._tensors: weakref.WeakValueDictionary[tuple[int, str], Tensor]
        self._tensors = weakref.WeakValueDictionary()

    def note(self, op: Op, inputs: tuple[Value, ...], result: Tensor) -> None:
        if op.name in _REMEMBERED:
            self._tensors[id(result), op.name] = result
        elif op.name in _REARRANGING:
            for origin in SQUASHINGS:  # probabilities stay so in any arrangement
                if self.came_from(origin, inputs[0]):
                    self._tensors[id(result), origin] = result
            if inputs[0].ndim == 1 and result.ndim == 2:
                self._tensors[id(result), NEW_AXIS] = result

    def came_from(self, origin: str, x: Value) -> bool:
        return (id(x), origin) in self._tensors
