"""Find the line of the student's code that the library is working for."""

from __future__ import annotations

import contextlib
import dis
import functools
import linecache
import os
import sys
import weakref
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from minigrad import observers
from minigrad.autograd.op import Value

_WATCHING = (os.path.dirname(__file__) + os.sep, observers.__file__)
_MINIGRAD = os.path.dirname(os.path.dirname(__file__)) + os.sep
_AUTOGRAD = _MINIGRAD + "autograd" + os.sep
_LIBRARIES = (_MINIGRAD, os.path.dirname(np.__file__) + os.sep, contextlib.__file__)


class Place(NamedTuple):
    """A point in the student's code. It holds no frame, and so keeps no variable alive."""

    code: CodeType
    line: int
    instruction: int  # tells apart two ops on one line
    in_library: bool  # whether a layer, a loss or the like is at work there, and not a bare op
    layer: str = ""
    loss: str = ""

    @property
    def source(self) -> str:
        return linecache.getline(self.code.co_filename, self.line).strip()

    def is_in_for_loop(self) -> bool:
        return any(self.instruction in loop for loop in _for_loops(self.code))

    def __str__(self) -> str:
        where = f"{_file_or_cell(self.code.co_filename)}, line {self.line}"
        where += f", in layer {self.layer}" if self.layer else ""
        return f"{where}: {self.source}" if self.source else where


def here(layer: str = "", loss: str = "") -> Place:
    """Return the innermost call that is the student's own."""
    frame, in_library = sys._getframe(1), False
    while frame.f_back and not is_students(frame):
        file = frame.f_code.co_filename
        in_library |= file.startswith(_MINIGRAD) and not file.startswith((_AUTOGRAD, *_WATCHING))
        frame = frame.f_back
    return Place(frame.f_code, frame.f_lineno, frame.f_lasti, in_library, layer, loss)


def is_students_call() -> bool:
    """Tell whether the student's own code called the function that is being announced."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_WATCHING):
        frame = frame.f_back
    return is_students(frame)


def is_students(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_LIBRARIES)


@functools.lru_cache(maxsize=8)
def _for_loops(code: CodeType) -> list[range]:
    """List the stretches of instructions that ``for`` loops repeat."""
    return [range(i.offset, i.argval) for i in dis.get_instructions(code) if i.opname == "FOR_ITER"]


def _file_or_cell(file: str) -> str:
    """A notebook runs each cell under a made-up file name. Call it what its tracebacks do."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and shell.compile.format_code_name(file)
    return " ".join(cell) if cell else file


@dataclass(slots=True)
class Making:
    """What is known of how a tensor in a graph was made."""

    tensor: weakref.ref[Any]
    place: Place
    terms: int = 1  # for a running sum: how many terms it has,
    sound_at: int = 0  # and the clock when its graph was last known to be usable


#: By the id of the tensor, because == on Tensors compares entries. It outlasts a block, since the
#: backward pass may come in the next one.
_makings: dict[int, Making] = {}


def note_making(tensor: Value, place: Place) -> Making:
    """Remember where a tensor was computed, for as long as it lives."""
    key, forget = id(tensor), _makings.pop
    _makings[key] = Making(weakref.ref(tensor, lambda _: forget(key)), place)
    return _makings[key]


def making_of(tensor: Value) -> Making | None:
    return _makings.get(id(tensor))


def place_of(tensor: Value) -> Place | None:
    """Return where a tensor was computed, unless that was outside every block."""
    making = making_of(tensor)
    return making.place if making else None
