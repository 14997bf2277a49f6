"""Copies of an op's static arguments, which the caller may change before the backward pass."""

from __future__ import annotations

import copy
import dataclasses
import types
from typing import Any

#: Values of these types cannot change, so they need no copy.
UNCHANGING = frozenset({type(None), types.EllipsisType, bool, int, float, str, type})


def snapshot(value: Any) -> Any:
    """Copy containers, arrays and dataclasses. Other objects, such as models, are shared."""
    kind = type(value)
    if kind in UNCHANGING or isinstance(value, type | types.ModuleType):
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
