"""`Param`, the pair of arrays that autograd fills and an optimizer updates."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps this, and is seven times slower
import functools
import itertools
import math
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from minigrad.devices import Array, DeviceError, device_of, interface, is_on_gpu, overwrite
from minigrad.observers import Function, announces

#: A clock that ticks at every recorded op and every write to a weight. Comparing the two times
#: tells the backward pass whether a weight has changed since the forward pass used it.
tick = itertools.count(1).__next__


class Layout(NamedTuple):
    """Where an array's entries lie in memory. Strides count entries, not bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # None: one after another, row by row
    dtype: np.dtype[Any]


def layout_of(array: Array) -> Layout:
    facts = interface(array)
    shape, dtype = tuple(facts["shape"]), np.dtype(facts["typestr"])
    strides = facts.get("strides") and tuple(s // dtype.itemsize for s in facts["strides"])
    return Layout(facts["data"][0] or 0, shape, strides or None, dtype)


class Param:
    """Weights and their gradient: two arrays that stay in place.

    A leaf tensor supplies one as ``tensor.param``. With backpropagation written by hand, build one
    from your own arrays. Nothing is copied, so the optimizer updates the memory that you hold.

    Parameters
    ----------
    data, grad : array
        Writable float32 or float64 arrays of one shape and type, on one device: NumPy arrays, or
        anything with ``__cuda_array_interface__``. Transposed and strided views are fine.

    Examples
    --------
    >>> w, dw = np.array([1.0, 2.0]), np.array([10.0, 10.0])
    >>> optim.SGD([mg.Param(w, dw)], lr=0.1).step()
    >>> w
    array([0., 1.])
    """

    __slots__ = ("__weakref__", "_data", "_grad", "_moved", "_written")

    def __init__(self, data: Array, grad: Array) -> None:
        weights, gradient = _checked_layout("data", data), _checked_layout("grad", grad)
        if device_of(data) != device_of(grad):
            raise DeviceError(
                f"Param's data is on {device_of(data)} but its grad is on {device_of(grad)}: "
                "put both on one device"
            )
        if weights.shape != gradient.shape:
            raise ValueError(
                f"Param's data has shape {weights.shape} but its grad has shape {gradient.shape}"
            )
        if weights.dtype != gradient.dtype:
            raise TypeError(f"Param's data is {weights.dtype} but its grad is {gradient.dtype}")
        if _overlap(data, grad):
            raise ValueError("Param's data and grad share memory: use np.zeros_like(data) as grad")
        self._data, self._grad = data, grad
        self._written = 0  # the clock at the last write to `data`
        self._moved = False  # whether its tensor has left for another device

    @property
    @announces("read")
    def data(self) -> Array:
        """The weights. Assigning writes into the same memory."""
        return self._data

    @data.setter
    def data(self, values: Array) -> None:
        assign(self._data, values, "data")
        self._written = tick()

    @property
    @announces("read")
    def grad(self) -> Array:
        """The gradient. Assigning writes into the same memory."""
        return self._grad

    @grad.setter
    def grad(self, values: Array) -> None:
        assign(self._grad, values, "grad")

    def __reduce__(self) -> tuple[Any, ...]:
        return Param, (self._data, self._grad)  # without the time: each process has its own clock

    def __repr__(self) -> str:
        _, shape, _, dtype = layout_of(self._data)
        return f"Param(shape={shape}, dtype={dtype}, device={device_of(self._data)!r})"


# What autograd and the optimizers tell each other through a Param


_adding = threading.Lock()


def add_gradient(param: Param, g: Array) -> None:
    with _adding:  # or two threads could read the same old value, and one addition would be lost
        param._grad += g


def mark_written(params: Iterable[Param]) -> None:
    """Note that the weights changed, so that a graph which used the old ones is refused."""
    now = tick()
    for param in params:
        param._written = now


def written_at(param: Param) -> int:
    return param._written


def mark_moved(param: Param) -> None:
    """Note that this pair's tensor now has other arrays, on another device."""
    param._moved = True
    mark_rearranged()


def has_moved(param: Param) -> bool:
    return param._moved


_rearranged = 0


def mark_rearranged() -> None:
    """Note that some parameter was frozen, unfrozen or moved, so each optimizer must look again."""
    global _rearranged
    _rearranged = tick()


def rearranged_at() -> int:
    return _rearranged


#: Ctrl-C, and the signals by which a cluster or a timer stops a program. Windows lacks SIGALRM.
_SIGNALS = [getattr(_signal, n) for n in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(_signal, n)]


def uninterrupted(function: Function) -> Function:
    """Make Ctrl-C wait until `function` has finished, so that its changes are never half made.

    Python may run a signal's handler between any two lines. During the call, each handler is
    replaced by one that only notes the signal. The real handler is run afterwards.
    """

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        handlers: dict[int, Any] = {}
        arrived, is_running = [], True

        def note(number: int, frame: Any) -> None:
            if is_running:
                arrived.append((number, frame))
            else:  # the real handlers are just being put back
                handlers[number](number, frame)

        try:
            try:
                for number in _SIGNALS:
                    if callable(handler := _signal.getsignal(number)):
                        handlers[number] = handler
                        _signal.signal(number, note)
            except ValueError:  # this is not the main thread, so no handler can interrupt it
                handlers.clear()
            return function(*args, **kwargs)
        finally:
            is_running = False
            for number in handlers:
                _signal.signal(number, handlers[number])
            for number, frame in arrived:
                handlers[number](number, frame)

    return cast(Function, call)


@announces("write")
def assign(target: Array, values: Array, name: str) -> None:
    """Write a number, or an array of the same shape, into `target`, which is called `name`."""
    if values is target:  # `w.data -= step` has already done its work
        return
    if values is None:
        raise TypeError(f".{name} stays in place and cannot be None. To clear it, assign 0.")
    if not is_on_gpu(values):
        values = np.asarray(values)
    new, old = layout_of(values), layout_of(target)
    if new.shape not in ((), old.shape):
        raise ValueError(f"cannot assign shape {new.shape} to .{name} of shape {old.shape}")
    if not np.can_cast(new.dtype, old.dtype, "same_kind"):
        raise TypeError(f"cannot assign {new.dtype} values to .{name} of type {old.dtype}")
    overwrite(target, values)


def _checked_layout(name: str, array: Array) -> Layout:
    """Refuse whatever a kernel, which checks nothing, could not safely write to."""
    if not isinstance(array, np.ndarray) and not is_on_gpu(array):
        raise TypeError(
            f"Param's {name} must be a NumPy or CUDA array, not {type(array).__name__}. "
            "A Tensor's pair is tensor.param."
        )
    facts, layout = interface(array), layout_of(array)
    if layout.dtype not in (np.float32, np.float64):
        raise TypeError(f"Param's {name} is {layout.dtype}; it must be float32 or float64")
    if facts["data"][1]:
        raise ValueError(f"Param's {name} is read-only; pass a writable copy")
    if any(n % layout.dtype.itemsize for n in (layout.address, *(facts.get("strides") or ()))):
        raise ValueError(f"Param's {name} is not aligned in memory; pass a copy")
    reach = 0
    for stride, length in sorted(zip(map(abs, layout.strides or ()), layout.shape, strict=False)):
        if length > 1 and stride <= reach:
            raise ValueError(f"Param's {name} is a view whose entries overlap; pass a copy")
        reach += stride * (length - 1)
    return layout


def _overlap(a: Array, b: Array) -> bool:
    if isinstance(a, np.ndarray):
        return bool(np.shares_memory(a, b))
    first, second = layout_of(a), layout_of(b)
    entries = math.prod(first.shape)
    if first.strides or second.strides:  # these may interleave, so only a shared start is sure
        entries = min(entries, 1)
    return abs(first.address - second.address) < entries * first.dtype.itemsize
