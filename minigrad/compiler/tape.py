"""The `Tape`: runs each NumPy call on the real values, and appends it to a program.

NumPy itself thus works out every shape, type and stride. Whatever is written into the student's
own arrays is undone afterwards, so a recording leaves no trace.
"""

from __future__ import annotations

import dataclasses
import operator
import weakref
from types import CodeType
from typing import Any, NoReturn

import numpy as np

from minigrad.autograd.op import read_only
from minigrad.compiler import errors
from minigrad.compiler.errors import Line
from minigrad.compiler.program import (
    Buffer,
    Instruction,
    Program,
    Value,
    assign,
    leaves,
    map_nested,
    method,
    owner_of,
    view_of,
)
from minigrad.compiler.recorded import Recorded, RecordedFloat, concrete_of
from minigrad.devices import Array, device_of, interface, is_on_gpu

#: The calls that may give a view of their first argument.
_VIEWS = {"getitem", "reshape", "ravel", "squeeze", "expand_dims", "broadcast_to", "flip", "split"}
_VIEWS |= {"transpose", "swapaxes", "moveaxis", "atleast_1d", "atleast_2d", "astype", "diagonal"}
_NO_ARRAYS = {int, float, bool, slice, type(None)}


class Tape:
    def __init__(self, function: CodeType | None) -> None:
        self.program = Program()
        self.is_open = True
        self.line: Line | None = None  # set while an op runs, to save looking it up for each call
        self.refusal: errors.CompileError | None = None  # kept in case the student's code eats it
        self._function = function
        self._made: list[tuple[weakref.ref[Recorded], Line]] = []
        self._lifted: dict[int, Value] = {}  # by the id of the outside array
        self._buffers: dict[int, Buffer] = {}  # by the id of the array that owns the memory
        self._as_found: dict[Value, tuple[Array, Line]] = {}
        self._before_writes: dict[Buffer, Array] = {}

    def here(self) -> Line:
        return self.line or errors.students_line(self._function)

    def refuse(self, what: str, remedy: str) -> NoReturn:
        self.refusal = errors.refusal(what, self.here(), remedy)
        raise self.refusal

    def refuse_masks(self, index: tuple[Any, ...]) -> None:
        """Refuse to pick entries by a mask, since their number may differ from call to call."""
        if self.is_open and any(getattr(part, "dtype", None) == np.bool_ for part in index):
            self.refuse(
                "t[mask], whose shape depends on the values",
                "Keep the shape: mg.where(mask, t, 0).sum() / mask.sum() is t[mask].mean(). For a "
                "mask that never changes, index by np.nonzero(mask).",
            )

    # Where values come from

    def argument(self, concrete: Any) -> Recorded:
        recorded = self._new(concrete, "argument", self.here())
        self.program.arguments.append(recorded.value)
        return recorded

    def lift(self, x: Any) -> Any:
        """Bring a plain array into the recording. The program will read that very memory."""
        if isinstance(x, Recorded):
            return x if x.tape is self else self.lift(x.concrete)
        if not _is_array(x) or not self.is_open:
            return x
        if id(x) not in self._lifted:
            if not x.dtype.isnative or (isinstance(x, np.ndarray) and not x.flags.aligned):
                self.refuse("reading this array in place", "Pass it as an argument.")
            owner = owner_of(x) if owner_of(x).dtype == x.dtype else x
            if id(owner) not in self._buffers:
                self._buffers[id(owner)] = Buffer(
                    "outside", owner.size, device_of(x), x.itemsize, owner
                )
            value = self._lifted[id(x)] = _value(x, self._buffers[id(owner)], _distance(owner, x))
            self.program.outside[value] = x
            if isinstance(x, np.ndarray) and value.buffer not in self._before_writes:
                self._as_found[value] = x.tobytes(), self.here()
        return self._track(Recorded(self, self._lifted[id(x)], x), self.here())

    def _new(self, concrete: Any, role: Any, line: Line) -> Recorded:
        """Give a result a buffer of its own, with the strides that NumPy chose."""
        if type(concrete) is float:
            buffer = Buffer(role, 1, "cpu", 8)
            value = Value(buffer, 0, (), (), np.dtype(float), "float")
            return self._track(RecordedFloat(self, value, concrete), line)
        value = _value(
            concrete, Buffer(role, concrete.size, device_of(concrete), concrete.itemsize), 0
        )
        return self._track(Recorded(self, value, concrete), line)

    def _track(self, recorded: Recorded, line: Line) -> Recorded:
        self._made.append((weakref.ref(recorded), line))
        return recorded

    # Calls

    def call(self, function: Any, args: Any, kwargs: Any, kind: Any = "compute") -> Any:
        """Record a call that gives arrays or numbers."""
        if kwargs.get("out") is not None:
            out = self.lift(kwargs["out"])
            self._record_write(function, args, kwargs | {"out": out}, out)
            return out
        if not self.is_open:
            return function(*map_nested(concrete_of, args), **map_nested(concrete_of, kwargs))
        name = getattr(function, "__name__", "")
        may_view = name in _VIEWS and bool(args) and isinstance(args[0], Recorded)
        if may_view and name == "broadcast_to":
            args = (args[0].as_array(), *args[1:])
        # Any other function gets read-only inputs, so that it fails if it would change one.
        is_trusted = may_view or getattr(function, "__module__", None) == "_operator"
        concrete_args, value_args = self._split(args, is_trusted)
        concrete_kwargs, value_kwargs = self._split(kwargs, is_trusted) if kwargs else ({}, {})
        concrete = function(*concrete_args, **concrete_kwargs)
        if may_view and concrete is args[0].concrete:
            return args[0]

        line = self.here()
        if may_view and all(_is_view(part, args[0].concrete) for part in leaves(concrete)):
            kind, result = "view", map_nested(lambda x: self._view(args[0], x, line), concrete)
        elif may_view and name in ("reshape", "ravel") and args[0].size and not kwargs:
            return function(self.call(method("copy"), args[:1], {}), *args[1:])
        else:
            result = map_nested(lambda x: self._result(x, name, line), concrete)
        values = map_nested(_value_of, result)
        step = Instruction(kind, function, value_args, value_kwargs, line, values)
        self.program.instructions.append(step)
        return result

    def _split(self, nest: Any, is_trusted: bool = True) -> tuple[Any, Any]:
        """Return arguments as NumPy is to get them now, and as the program is to keep them."""
        found: list[Any] = []

        def concrete(x: Any) -> Any:
            x = x if type(x) in _NO_ARRAYS else self.lift(x)
            if not isinstance(x, Recorded):
                found.append(x)
                return x
            found.append(x.value)
            return x.concrete if is_trusted or x.value.form != "array" else read_only(x.concrete)

        now = map_nested(concrete, nest)
        if type(nest) is tuple and not any(isinstance(x, (tuple, list, dict)) for x in nest):
            return now, tuple(found)
        values = iter(found)
        return now, map_nested(lambda _: next(values), nest)

    def _view(self, of: Recorded, concrete: Array, line: Line) -> Recorded:
        offset = of.value.offset + _distance(of.concrete, concrete)
        return self._track(
            Recorded(self, _value(concrete, of.value.buffer, offset), concrete), line
        )

    def _result(self, concrete: Any, name: str, line: Line) -> Any:
        if concrete is None:
            return None
        if type(concrete) is bool and hasattr(operator, name):  # two floats were compared
            concrete = np.bool_(concrete)
        if not (_is_array(concrete) or isinstance(concrete, float | np.number | np.bool_)):
            self.refuse(
                f"{name}, which gives a Python {type(concrete).__name__} from the values",
                "Use NumPy functions that give arrays, or return the values and do this outside.",
            )
        if isinstance(concrete, np.ndarray) and concrete.base is not None:
            concrete = concrete.copy(order="K")  # it must fill its buffer, and share it with none
        return self._new(concrete, "temporary", line)

    def write(self, function: Any, target: Any, *args: Any) -> None:
        """Record a call that changes its first argument in place."""
        target = self.lift(target)
        if not (function is assign and _is_same_view(target, args[0])):  # the end of `a[i] += b`
            self._record_write(function, (target, *args), {}, target)

    def _record_write(self, function: Any, args: Any, kwargs: Any, target: Any) -> None:
        if not self.is_open:
            function(*map_nested(concrete_of, args), **map_nested(concrete_of, kwargs))
            return

        def apart(x: Any) -> Any:
            """Copy an input that overlaps the target. A loop would overwrite it as it goes."""
            x = self.lift(x)
            shares = isinstance(x, Recorded) and x.value.buffer is target.value.buffer
            return x.copy() if shares and not _is_same_view(x, target) else x

        args, kwargs = map_nested(apart, args), map_nested(apart, kwargs)
        buffer = target.value.buffer
        if buffer.role == "outside" and buffer not in self._before_writes:
            self._before_writes[buffer] = buffer.array.copy(order="K")
        (concrete_args, concrete_kwargs), (args, kwargs) = self._split((args, kwargs))
        function(*concrete_args, **concrete_kwargs)
        instruction = Instruction("write", function, args, kwargs, self.here(), None, target.value)
        self.program.instructions.append(instruction)

    def effect(self, function: Any, *args: Any, **kwargs: Any) -> None:
        """Record a call without making it now."""
        args, kwargs = self._split((args, kwargs))[1]
        self.program.instructions.append(Instruction("effect", function, args, kwargs, self.here()))

    # The end of a recording

    def close(self) -> None:
        """Stop recording, and put back what the student's arrays held before."""
        self.is_open = False
        for buffer, before in reversed(self._before_writes.items()):
            buffer.array[...] = before

    def changed_unseen(self) -> Line | None:
        """Find an array that plain NumPy code changed after the program had read it."""
        for value, (as_found, line) in self._as_found.items():
            if self.program.outside[value].tobytes() != as_found:
                return line
        return None

    def survivor(self) -> Line | None:
        """Return the line that made the newest recorded array that is still in use, if one is."""
        return next((line for made, line in reversed(self._made) if made() is not None), None)

    def refill_scratch_arrays(self) -> None:
        """Make each run start anew on an array that the function made itself and wrote to.

        An example is ``total = np.zeros(3)``. Unlike a weight, such an array is freed as soon as
        the program lets go of it.
        """
        program, outside = self.program, self.program.outside
        self._lifted, self._buffers, self._as_found = {}, {}, {}
        for buffer, before in self._before_writes.items():
            if buffer.device != "cpu" and buffer.array.base is not None:
                continue  # a view on a GPU, whose owner we do not know
            views = {v: weakref.ref(outside.pop(v)) for v in list(outside) if v.buffer is buffer}
            owner, buffer.array = weakref.ref(buffer.array), None
            buffer.array = owner()
            if buffer.array is None:
                buffer.array = before.copy(order="K")
                whole = _value(before, buffer, 0)
                start = _value(before, dataclasses.replace(buffer, array=before), 0)
                outside.update({whole: buffer.array, start: before})
                line = program.instructions[0].line
                refill = Instruction("write", assign, (whole, start), {}, line, target=whole)
                program.instructions.insert(0, refill)
                program.scratch.add(buffer)
            for value, view in views.items():
                outside[value] = view()
                if view() is None:
                    is_host = buffer.device == "cpu"
                    outside[value] = view_of(buffer.array, value) if is_host else buffer.array


def _is_array(x: Any) -> bool:
    return (type(x) is np.ndarray or is_on_gpu(x)) and x.dtype.kind in "biufc"


def _is_view(part: Any, array: Array) -> bool:
    if not _is_array(part):
        return False
    if isinstance(part, np.ndarray):
        return owner_of(part) is owner_of(array)
    reach = sum(abs(stride) * (n - 1) for stride, n in zip(array.strides, array.shape, strict=True))
    return abs(_distance(array, part)) * part.itemsize <= reach


def _distance(start: Array, array: Array) -> int:
    """Count the entries from the first of `start` to the first of `array`."""
    if start is array:
        return 0
    return (interface(array)["data"][0] - interface(start)["data"][0]) // array.itemsize


def _value(concrete: Any, buffer: Buffer, offset: int) -> Value:
    size = concrete.dtype.itemsize
    strides = tuple([stride // size for stride in concrete.strides])
    form: Any = "number" if isinstance(concrete, np.generic) else "array"
    return Value(buffer, offset, concrete.shape, strides, concrete.dtype, form)


def _value_of(x: Any) -> Any:
    return x.value if isinstance(x, Recorded) else x


def _is_same_view(a: Any, b: Any) -> bool:
    if not (isinstance(a, Recorded) and isinstance(b, Recorded)):
        return False
    a, b = a.value, b.value
    return (a.buffer, a.offset, a.shape, a.strides) == (b.buffer, b.offset, b.shape, b.strides)
