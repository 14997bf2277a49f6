"""What the checks remember about a tensor. None of it enters a gradient's value."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from minigrad.autograd.mode import mode
from minigrad.autograd.values import TensorBase, Value
from minigrad.support.writes import Writes, tick

#: Why a tensor has no graph, though it depends on one that has: no_grad(), or `mg.compile`.
BY_NO_GRAD, BY_COMPILE = 1, 2


@dataclasses.dataclass(slots=True)  # many tensors share one, so `change` makes a new one
class Marks:
    is_leaf: bool = False
    born: int = 0  # when a leaf was made, by the clock in `support.writes`
    writes: Any = None  # a leaf's `Writes`
    is_frozen: bool = False  # whether someone set its requires_grad to False
    cut_by: int = 0  # BY_NO_GRAD, BY_COMPILE, both or neither
    is_passed: bool = False  # whether a backward pass has gone through it


COMPUTED, PASSED = Marks(), Marks(is_passed=True)
CUT_BY = [Marks(cut_by=reasons) for reasons in range(4)]


def of_new_leaf() -> Marks:
    return Marks(True, tick(), Writes())


def of_constant(inputs: Iterable[Value]) -> Marks:
    """Return the marks of a result that gets no graph."""
    cut_by = has_gradient = 0
    for x in inputs:
        if isinstance(x, TensorBase):
            cut_by |= x._marks.cut_by
            has_gradient |= x._requires_grad
    return CUT_BY[cut_by if mode.recording else BY_NO_GRAD if cut_by or has_gradient else 0]


def change(tensor: Value, **marks: Any) -> None:
    tensor._marks = dataclasses.replace(tensor._marks, **marks)


def note_pass(tensors: Iterable[Value]) -> None:
    """Note that a backward pass has gone through these computed tensors."""
    for tensor in tensors:
        tensor._marks = PASSED


def note_use(inputs: Iterable[Value]) -> int:
    """Note that a graph now depends on the values of these inputs, and return the time."""
    for x in inputs:
        if isinstance(x, TensorBase) and (writes := x._marks.writes):
            if writes.loan:
                writes.watch(x._data)
            writes.used = writes.last + 1
    return tick()


def note_write(leaf: Value) -> None:
    leaf._marks.writes.last = tick()


def last_write(x: Value) -> int:
    """Return the time at which a tensor's values last changed. Only a leaf's can."""
    if not (writes := x._marks.writes):
        return 0
    if writes.loan:
        writes.catch_up(x._data)
    return writes.last
