"""The compiler's error and warning, and the line of the student's code that they name."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import sysconfig
import warnings
from types import CodeType
from typing import NamedTuple

from minigrad.errors import CompileError as CompileError

_MINIGRAD = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHON = sysconfig.get_path("stdlib") + os.sep


class Line(NamedTuple):
    file: str
    number: int
    is_backward: bool = False  # whether this is the backward pass of what that line computed

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}" + (f": {self.text}" if self.text else "")


class CompileWarning(UserWarning):
    """A compiled function gives the right results, but had to be compiled again."""


def refusal(what: str, line: Line, remedy: str) -> CompileError:
    return CompileError(f"mg.compile cannot repeat {what}.\n  at {line}\n{remedy}")


def warn(finding: str, line: Line, remedy: str) -> None:
    text = f"{finding}\n  at {line}\n{remedy}"
    warnings.warn_explicit(text, CompileWarning, line.file, line.number)


@functools.lru_cache(maxsize=1024)
def is_library(file: str) -> bool:
    """Tell whether a file belongs to minigrad, to Python or to an installed package."""
    return file.startswith((_MINIGRAD, _PYTHON, "<frozen")) or "-packages" + os.sep in file


def students_line(function: CodeType | None) -> Line:
    """Find the innermost running line that is the student's own, or lies in `function`."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code is not function and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)
