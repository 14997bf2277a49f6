"""Whatever the caller holds its numbers in, as a NumPy array that can be drawn."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.autograd.tensor import Tensor
from minigrad.devices import to_host


def plain(values: Any) -> np.ndarray:
    """Read a Tensor, an array on either device, or a list of those, such as a list of losses."""
    if isinstance(values, list | tuple):
        return np.array([plain(value) for value in values])
    return to_host(values.data if isinstance(values, Tensor) else values)


def numbers(values: Any, name: str) -> np.ndarray:
    """As `plain`, in float64. `name` is what an error calls the values."""
    try:
        array = plain(values)
    except ValueError:
        raise ValueError(f"{name} must be numbers, in rows of one length") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be numbers, not {values!r:.60}")
    return array.astype(np.float64)
