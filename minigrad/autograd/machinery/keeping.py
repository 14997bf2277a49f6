"""Copy what the graph must remember, since the caller may change it before the backward pass."""

from __future__ import annotations

import copy
import dataclasses
import types
from typing import Any

import numpy as np

from minigrad.autograd.machinery.checks import require_one_device
from minigrad.autograd.mode import mode
from minigrad.autograd.values import TensorBase, Value, as_array_or_number
from minigrad.support.devices import Array

#: Values of these types cannot change, so they need no copy.
_UNCHANGING = frozenset({type(None), types.EllipsisType, bool, int, float, str, type})
_ON_THE_CPU = frozenset({np.ndarray, int, float})


def keep_inputs(op: Any, inputs: tuple[Value, ...]) -> tuple[tuple[Value, ...], tuple[Value, ...]]:
    """Return the inputs, with copies of plain arrays, and the same with each Tensor's array."""
    kept, values = [], []
    for x in inputs:
        if isinstance(x, TensorBase):
            values.append(x._data)
        else:
            x = as_array_or_number(x)
            if mode.recording and hasattr(x, "copy"):
                x = x.copy()
            values.append(x)
        kept.append(x)
    if not _ON_THE_CPU.issuperset(map(type, values)):
        require_one_device(op, values)
    return tuple(kept), tuple(values)


def keep_static(static: dict[str, Any]) -> dict[str, Any]:
    if not static or _UNCHANGING.issuperset(map(type, static.values())):
        return static
    return snapshot(static)


def copy_if_shared(out: Array, values: tuple[Value, ...]) -> Array:
    """Copy a result that shares memory with an input, or a write to that input would change it."""
    return out.copy() if out.base is not None or id(out) in map(id, values) else out


def snapshot(value: Any) -> Any:
    """Copy containers, arrays and dataclasses. Other objects, such as models, are shared."""
    kind = type(value)
    if kind in _UNCHANGING or isinstance(value, type | types.ModuleType):
        return value
    if kind in (list, tuple):
        return kind(map(snapshot, value))
    if kind is dict:
        return {key: snapshot(item) for key, item in value.items()}
    if kind is slice:
        return slice(snapshot(value.start), snapshot(value.stop), snapshot(value.step))
    if isinstance(value, tuple) and hasattr(value, "_fields"):  # a named tuple
        return kind(*map(snapshot, value))
    if dataclasses.is_dataclass(value) or kind is types.SimpleNamespace:
        return copy.copy(value)
    return value.copy() if hasattr(value, "copy") else value
