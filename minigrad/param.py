"""`Param`, the pair of arrays that autograd fills and an optimizer updates."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps this, and is seven times slower
import functools
import itertools
import math
import sys
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from minigrad.devices import Array, DeviceError, device_of, interface, is_on_gpu, overwrite
from minigrad.observers import Function, announces

#: A counter that serves as a clock. It advances at every recorded op and every write to a weight.
#: The backward pass compares the two times, to learn whether a weight changed after it was used.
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
    """Weights and their gradient, as two arrays whose place in memory never changes.

    Every leaf tensor has one, as ``tensor.param``. If you write backpropagation by hand, build one
    from your own arrays. They are not copied, so the optimizer updates the arrays that you hold.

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
        if isinstance(data, np.memmap) and sys._getframe(1).f_code.co_name == "load_reduce":
            # joblib is mapping a file of version 0.1.0, which calls this in place of `_rebuild`.
            data, grad = _writable(data), _writable(grad)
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
        return _rebuild, (
            self._data,
            self._grad,
        )  # no time is saved: each process has its own clock

    def __repr__(self) -> str:
        _, shape, _, dtype = layout_of(self._data)
        return f"Param(shape={shape}, dtype={dtype}, device={device_of(self._data)!r})"


# Loading a pickled Param


def _rebuild(data: Array, grad: Array) -> Param:
    return Param(_writable(data), _writable(grad))


def _writable(array: Array) -> Array:
    """Return `array`, or a copy if it was loaded into memory that a kernel cannot write to."""
    if isinstance(array, np.ndarray) and not (array.flags.writeable and array.flags.aligned):
        return np.array(array)
    return array


def unshared(array: Array) -> Array:
    """Return a loaded array, or a copy if writing to it would change a file or another array.

    That happens with joblib's `mmap_mode`, and with the out-of-band buffers of pickle.
    """
    if not isinstance(array, np.ndarray):
        return array
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(getattr(owner, "obj", owner), bytes | bytearray | None):
        return _writable(array)
    return np.array(array)


def unshare(param: Param) -> Array:
    """Give a Param that has just been loaded memory of its own, and return its weights."""
    param._data, param._grad = unshared(param._data), unshared(param._grad)
    return param._data


# What autograd, the modules and the optimizers tell each other through a Param

#: For each Param, the places in optimizers that hold it. A place disappears with its optimizer.
holders: WeakKeyDictionary[Param, WeakSet[Any]] = WeakKeyDictionary()

#: The Params that version 0.1.0 left out of ``model.parameters()``. Its files lack their state.
newly_found: WeakSet[Param] = WeakSet()


def is_held(param: Param) -> bool:
    """Tell whether any optimizer holds `param`."""
    return bool(holders.get(param))


def gradient_of(param: Param) -> Array:
    """Return the gradient array for the library's own use, without telling the observers."""
    return param._grad


_adding = threading.Lock()


def add_gradient(param: Param, g: Array) -> None:
    with _adding:  # or two threads could read the same old value, and one addition would be lost
        param._grad += g


def mark_written(params: Iterable[Param]) -> None:
    """Note that the weights changed, so that `backward` refuses a graph that used the old ones."""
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
    """Note that a parameter was frozen, unfrozen or moved. Optimizers then make new plans."""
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
    if values is target:  # after `w.data -= step`, the values are already in place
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
    """Raise unless a kernel can safely write to `array`. The kernel itself checks nothing."""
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
    if first.strides or second.strides:  # such views can alternate, so compare only their starts
        entries = min(entries, 1)
    return abs(first.address - second.address) < entries * first.dtype.itemsize
