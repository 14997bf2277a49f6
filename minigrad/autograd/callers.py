"""The student's functions that are running now, and where each one has got to. `leaks` uses it."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import linecache
import os
import sysconfig
from types import CodeType, FrameType
from typing import Any, NamedTuple

from minigrad.autograd.op import TensorBase

_MINIGRAD = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = (_MINIGRAD, sysconfig.get_path("stdlib") + os.sep, "<frozen ")


class Caller(NamedTuple):
    """A running function, script or notebook cell."""

    frame: FrameType
    code: CodeType
    offset: int  # of the instruction in `code` that is running

    def variables(self) -> dict[str, Any]:
        """Return the local and global variables, by name."""
        local = self.frame.f_locals
        variables = self.frame.f_globals | dict(local)
        # Before Python 3.13, `local` is a copy that stays in the frame. Take graphs out of it.
        if type(local) is dict and is_function(self.code):
            for name in [name for name, x in local.items() if has_graph(x)]:
                del local[name]
        return variables


def find(frame: FrameType | None) -> list[Caller]:
    """List the student's callers of `frame`, from the innermost out to the script or the cell."""
    callers: list[Caller] = []
    while frame:
        code, offset, file = frame.f_code, frame.f_lasti, frame.f_code.co_filename
        if not (file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file):
            if not is_function(code):
                if "get_ipython" in frame.f_globals:
                    code, offset = _in_whole_cell(code, offset, file)
                return [*callers, Caller(frame, code, offset)]
            callers.append(Caller(frame, code, offset))
        frame = frame.f_back
    return callers


def is_function(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_OPTIMIZED)


def has_graph(x: object) -> bool:
    return isinstance(x, TensorBase) and x._node is not None


@functools.lru_cache(maxsize=256)
def _in_whole_cell(statement: CodeType, offset: int, file: str) -> tuple[CodeType, int]:
    """IPython compiles each statement of a cell alone. Find the same instruction in the whole."""
    running = [i for i in dis.get_instructions(statement) if i.offset <= offset][-1]
    cell = _compiled("".join(linecache.getlines(file)), file)
    for instruction in dis.get_instructions(cell):
        if (instruction.opname, instruction.positions) == (running.opname, running.positions):
            return cell, instruction.offset
    return statement, offset


@functools.lru_cache(maxsize=256)
def _compiled(source: str, file: str) -> CodeType:
    try:
        return compile(source, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return compile("", file, "exec")
