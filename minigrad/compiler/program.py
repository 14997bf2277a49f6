"""A program: the straight list of NumPy calls that one run of a function made.

It has no branches and no loops, because Python has already taken them. It names no Tensor and no
graph either. The backward pass is in it as more NumPy calls.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from minigrad import devices
from minigrad.compiler.errors import Line


@dataclass(eq=False, slots=True)
class Buffer:
    """A stretch of memory.

    An "argument" is filled before each run, and a "temporary" by an instruction. "Outside" memory
    belongs to an `array` that was there already: a weight, a gradient or a constant.
    """

    role: Literal["argument", "temporary", "outside"]
    size: int  # in entries
    device: str
    itemsize: int
    array: Any = None


@dataclass(eq=False, slots=True)
class Value:
    """An array in a program. Entry (i, j) lies at ``offset + i·strides[0] + j·strides[1]``."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    #: What Python sees: an array, one of NumPy's numbers, or a Python float.
    form: Literal["array", "number", "float"] = "array"


@dataclass(eq=False, slots=True)
class Instruction:
    """One call, ``result = function(*args, **kwargs)``, with Values in the place of arrays.

    A "view" gives another way to see the same memory, and a "compute" fills new memory. A "write"
    changes `target` in place. An "effect" must run even if nothing uses its result: a random draw,
    a check, or an optimizer's step.
    """

    kind: Literal["view", "compute", "write", "effect"]
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    line: Line
    result: Any = None  # a Value, a list or tuple of them, or None
    target: Value | None = None

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "call")

    def is_numpy(self) -> bool:
        """Tell NumPy's own calls from a student's op that could only be recorded as a whole."""
        module = getattr(self.function, "__module__", None) or ""
        is_builtin = module.startswith(("numpy", "_operator")) or is_method(self.function)
        return is_builtin or isinstance(self.function, np.ufunc)

    def is_barrier(self) -> bool:
        """Tell whether this may change any outside array, as an optimizer's step does."""
        return self.kind == "effect" and self.result is None and self.function is not check

    def reads(self) -> list[Value]:
        return values_in((self.args, self.kwargs))

    def writes(self) -> list[Value]:
        return [] if self.kind == "view" else values_in((self.result, self.target))


@dataclass(eq=False)
class Program:
    arguments: list[Value] = field(default_factory=list)
    outside: dict[Value, Any] = field(default_factory=dict)  # the array that each one stands for
    instructions: list[Instruction] = field(default_factory=list)
    returned: Any = None  # the function's result, with Values in it
    scratch: set[Buffer] = field(default_factory=set)  # outside memory that only this program holds

    def written(self) -> set[Buffer]:
        """Return the buffers that are changed in place."""
        return {step.target.buffer for step in self.instructions if step.target}

    def uses_gpu(self) -> bool:
        results = values_in([step.result for step in self.instructions])
        return any(v.buffer.device != "cpu" for v in (*self.arguments, *self.outside, *results))


@dataclass(eq=False)
class AsTensor:
    """In a program's result, a Value that the function returned as a Tensor."""

    value: Value
    had_gradient: bool


def view_of(start: np.ndarray, value: Value) -> np.ndarray:
    """Return the array that `value` describes, if its buffer begins where `start` does."""
    size = value.dtype.itemsize
    facts = {
        "data": (start.ctypes.data + value.offset * size, not start.flags.writeable),
        "shape": value.shape,
        "strides": tuple(stride * size for stride in value.strides),
        "typestr": value.dtype.str,
        "version": 3,
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=facts, start=start))


def owner_of(array: Any) -> Any:
    """Return the array that owns a view's memory. On a GPU each array counts as its own owner."""
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return array


def own_copy(x: Any) -> Any:
    """Copy an argument into memory of its own, row by row."""
    if isinstance(x, float | np.floating):
        return x
    return devices.array_module(x).asarray(x).astype(x.dtype.newbyteorder("="), order="C")


# The functions that a program calls besides NumPy's


@functools.cache
def method(name: str) -> Callable[..., Any]:
    """Return the function that calls the method `name` of its first argument."""

    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, name)(*args, **kwargs)

    call.__name__ = name
    return call


def is_method(function: Callable[..., Any]) -> bool:
    return getattr(function, "__qualname__", "") == "method.<locals>.call"


def assign(target: Any, values: Any) -> None:
    """Do ``target[...] = values``."""
    target[...] = values


def add_at(target: Any, index: Any, values: Any) -> None:
    """Do `np.add.at`. CuPy's own takes a tuple as the index, but not when NumPy passes it on."""
    devices.array_module(target).add.at(target, index, values)


def check(condition: Any, error: Callable[..., Exception], *values: Any) -> None:
    """Raise ``error(*values)`` unless `condition` is true everywhere."""
    if not condition.all():
        raise error(*values)


def transfer(array: Any, device: str) -> Any:
    """Return an array's values on `device`."""
    return devices.to_device(array, device)


# Arguments and results may be nested, as in ([a, b], {"axis": 0}).


def map_nested(function: Callable[[Any], Any], nest: Any) -> Any:
    """Apply `function` to everything inside tuples, lists and dicts, and keep those as they are."""
    kind = type(nest)
    if kind is dict:
        return {key: map_nested(function, item) for key, item in nest.items()}
    if kind is not list and not isinstance(nest, tuple):
        return function(nest)
    items = [map_nested(function, item) for item in nest]
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, tuple | list | dict):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from leaves(item)
    else:
        yield nest


def values_in(nest: Any) -> list[Value]:
    found = (x.value if isinstance(x, AsTensor) else x for x in leaves(nest))
    return [x for x in found if isinstance(x, Value)]
