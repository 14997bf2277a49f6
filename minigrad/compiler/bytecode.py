"""Find the names that a function reads. Its bytecode has them, even where its source is lost."""

from __future__ import annotations

import dis
import itertools
from collections.abc import Iterator
from types import CodeType

from minigrad.compiler.errors import Line

_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")


def loads_in(code: CodeType) -> Iterator[tuple[dis.Instruction, Line, bool]]:
    """Yield each reading of a global, an enclosing variable or an attribute, with its line.

    The flag tells whether the value is read only to be updated, as in ``calls += 1``.
    """

    def line_of(instruction: dis.Instruction) -> int:
        return (instruction.positions and instruction.positions.lineno) or code.co_firstlineno

    for number, group in itertools.groupby(dis.get_instructions(code), line_of):
        line = list(group)
        stored = {i.argval for i in line if i.opname in _STORES}
        is_augmented = any(i.opname == "BINARY_OP" and i.argrepr.endswith("=") for i in line)
        for i, following in zip(line, [*line[1:], line[-1]], strict=True):
            if i.opname.startswith(_LOADS):
                sets_item = None in stored and following.opname.startswith(
                    ("LOAD_CONST", "LOAD_SMALL")
                )
                is_update = is_augmented and (i.argval in stored or sets_item)
                is_added_to = following.argval in ("append", "extend", "add")
                yield i, Line(code.co_filename, number), is_update or is_added_to
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from loads_in(constant)


def words_in(code: CodeType) -> set[str]:
    """Return the strings in a function that could be the names of attributes."""
    words = {c for c in code.co_consts if isinstance(c, str) and c.isidentifier()}
    return words.union(*(words_in(c) for c in code.co_consts if isinstance(c, CodeType)))
