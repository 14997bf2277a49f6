"""A scalar rule becomes a kernel. Nothing here is public, and only this folder imports Numba.

`rules` reads a scalar function, and `fusion` writes the loop around it. `blocks` cuts the arrays
into pieces of work. `cpu` and `cuda` compile the loop and run it over the pieces.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np

from minigrad.devices import Array, DeviceError, device_of
from minigrad.kernels.fusion import Update

__all__: list[str] = []

#: Runs one update over a fixed set of arrays, given the values of its coefficients.
Launch = Callable[[Sequence[float]], None]

#: A forked child that touches its parent's OpenMP threads is killed, so it must stay serial. This
#: is noted here, and not in `cpu`, because the fork may come before that is imported.
forked = False

if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=lambda: globals().update(forked=True))


def prepare(update: Update, members: Sequence[Sequence[Array]], jit: bool = True) -> Launch:
    """Compile `update` for `members`, each (data, grad, *state), all of one type and device."""
    return _driver(members[0][0]).prepare(update, members, jit)


def prepare_zeroing(arrays: Sequence[Array]) -> Callable[[], None]:
    """Return a function that zeroes all of `arrays`, GPU arrays of one type, in one launch."""
    return _driver(arrays[0]).prepare_zeroing(arrays)


def zeros_like(array: Array) -> Array:
    """Allocate zeros, row by row, with the shape, type and device of `array`."""
    if hasattr(type(array), "__array_function__") and not hasattr(array, "copy_to_host"):
        return np.zeros_like(array, order="C")  # for a CuPy array, CuPy answers
    return _driver(array).zeros_like(array)


def _driver(array: Array) -> ModuleType:
    return importlib.import_module(f"minigrad.kernels.{device_of(array)}")


def describe() -> dict[str, str]:
    """Say what the kernels would run on, for ``python -m minigrad --info``."""
    facts = importlib.import_module("minigrad.kernels.cpu").describe()
    try:
        return facts | importlib.import_module("minigrad.kernels.cuda").describe()
    except DeviceError as error:
        return facts | {"GPU": f"cannot be used. {error}"}
