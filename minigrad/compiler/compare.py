"""Tell whether two recordings of a function gave the same program."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from minigrad.compiler.errors import Line
from minigrad.compiler.program import AsTensor, Buffer, Program, Value
from minigrad.devices import to_host


def first_difference(old: Program, new: Program, end: Line) -> Line | None:
    """Return the first line at which `new` differs. `end` stands for the `return` statement."""
    twins: dict[Buffer, Buffer] = {}

    def same_value(a: Value, b: Value) -> bool:
        if (a.shape, a.strides, a.dtype, a.form) != (b.shape, b.strides, b.dtype, b.form):
            return False
        if a.buffer.role != b.buffer.role or a.offset != b.offset:
            return False
        if a.buffer.role != "outside" or a.buffer.array is b.buffer.array:
            return twins.setdefault(b.buffer, a.buffer) is a.buffer
        if a not in old.outside or b not in new.outside:
            return True  # a view of an outside array, which was compared when the view was made
        if a.buffer in old.scratch:
            return b.buffer in new.scratch
        return to_host(old.outside[a]).tobytes() == to_host(new.outside[b]).tobytes()

    def same(a: Any, b: Any) -> bool:
        kind = type(a)
        if a is b or kind is not type(b):
            return a is b
        if kind is Value:
            return same_value(a, b)
        if isinstance(a, tuple | list):
            return len(a) == len(b) and all(map(same, a, b))
        if kind is dict:
            return list(a) == list(b) and all(map(same, a.values(), b.values()))
        if kind is AsTensor:
            return same_value(a.value, b.value)
        if kind is types.FunctionType:  # a function inside another is made anew at each call
            return a.__code__ is b.__code__
        return repr(a) == repr(b) if isinstance(a, float | np.generic) else (a == b) is True

    same(old.arguments, new.arguments)
    for a, b in zip(old.instructions, new.instructions, strict=False):
        if not same(
            (a.function, a.args, a.kwargs, a.result), (b.function, b.args, b.kwargs, b.result)
        ):
            return b.line
    shorter, longer = sorted((old.instructions, new.instructions), key=len)
    if len(shorter) < len(longer):
        return longer[len(shorter)].line
    return None if same(old.returned, new.returned) else end
