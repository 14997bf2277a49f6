"""Follow a value through a Python function, to see what is computed from it.

`leaks` uses this to tell ``noise = np.random.normal(w)``, which the loss goes on to use, from
``path.append(np.array(w))``, which it does not. The function is read, and is never run or changed.
It is read as bytecode, because a console keeps no source.

Bytecode works on a stack: each instruction takes some values off the top, and puts its results
there. So a value is always in a *place*, which is either a variable, such as "noise" or
"self.noise", or a position on the stack, where 0 is the top. Both sides of every `if` are followed.
"""

from __future__ import annotations

import bisect
import dis
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import NamedTuple

Place = str | int

_VARIABLES = ("_FAST", "_NAME", "_GLOBAL", "_DEREF", "_CLOSURE")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_ONLY_TAKE = ("STORE_", "POP_", "RETURN_VALUE", "DELETE_", "END_FOR", "RAISE_", "PRINT_")
_NO_NEXT = ("RETURN_VALUE", "RETURN_CONST", "JUMP_FORWARD", "JUMP_BACKWARD", "RAISE_", "RERAISE")
_COLLECT = ("LIST_APPEND", "LIST_EXTEND", "SET_ADD", "MAP_ADD", "DICT_MERGE", "DICT_UPDATE")
_ADDING_METHODS = {"append", "appendleft", "extend", "insert", "update", "fill"}

# The results of these instructions, attributes and functions have no gradient to lose.
_FLAT_INSTRUCTIONS = ("COMPARE_OP", "IS_OP", "CONTAINS_OP", "FORMAT_")
_FLAT_NAMES = {"argmax", "argmin", "argsort", "sign", "shape", "size", "ndim", "dtype"}
_FLAT_NAMES |= {"int", "bool", "len", "str", "print", "isnan", "zeros_like", "ones_like"}


@dataclass
class Step:
    """What one instruction does with values."""

    offset: int
    name: str
    arg: int
    takes: int  # how many values it takes off the stack
    gives: int  # how many it puts there
    jump: tuple[int, int] | None  # the offset that it may jump to, and how the stack grows then
    operands: tuple[str, ...] = ()  # for each value that it takes: its variable, or ""
    reads: frozenset[str] = frozenset()
    assigns: str = ""  # x = ...
    changes: str = ""  # x[i] = ..., x += ..., or x.append(...)
    is_flat: bool = False


class Trail(NamedTuple):
    """Where a value goes in one function."""

    places: frozenset[tuple[int, Place]]  # before which step it is in which place
    shared: frozenset[str]  # the variables among those places that other functions can read
    is_returned: bool
    is_stored: bool  # whether a shared variable is assigned, and not only appended to


@functools.lru_cache(maxsize=256)
def from_result(code: CodeType, offset: int) -> Trail:
    """Follow the result of the instruction at `offset`, as if the value were its operand."""
    return _follow(code, [(_index(_steps(code), offset), 0)])


@functools.lru_cache(maxsize=256)
def from_variables(code: CodeType, at_start: frozenset[str], always: frozenset[str]) -> Trail:
    """Follow a value that some variables hold at the function's start, and others throughout."""
    everywhere = itertools.product(range(len(_steps(code))), always)
    return _follow(code, [*itertools.product([0], at_start), *everywhere])


def _follow(code: CodeType, unvisited: list[tuple[int, Place]]) -> Trail:
    steps = _steps(code)
    seen = set(unvisited)
    while unvisited:
        new = set(_advance(steps, *unvisited.pop())) - seen
        seen |= new
        unvisited += new

    names = frozenset(place for _, place in seen if isinstance(place, str))
    users = [steps[i] for i, place in seen if isinstance(place, int) and place < steps[i].takes]
    # A caller sees an argument change in place, but does not see its name get a new value.
    arguments = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    changed = arguments & {step.changes for step in users}
    shared = names - (set(code.co_varnames) - changed - set(code.co_cellvars))
    stores = {step.assigns or step.changes for step in users if step.name.startswith("STORE_")}
    is_returned = any(step.name in ("RETURN_VALUE", "YIELD_VALUE") for step in users)
    return Trail(frozenset(seen), shared, is_returned, bool(stores & shared))


def reaches(trail: Trail, code: CodeType, offset: int) -> list[str]:
    """List the operands of the call at `offset` that hold the value, as variables or else as ""."""
    steps = _steps(code)
    i = _index(steps, offset)
    operands = enumerate(reversed(steps[i].operands))
    return [spelling for position, spelling in operands if (i, position) in trail.places]


@functools.lru_cache(maxsize=256)
def outer_variables(code: CodeType) -> frozenset[str]:
    """Return the variables that a function reads from outside itself."""
    names = (name for step in _steps(code) for name in step.reads)
    return frozenset(name for name in names if name.split(".")[0] not in code.co_varnames)


def _advance(steps: list[Step], i: int, place: Place) -> Iterator[tuple[int, Place]]:
    """Yield each step that can follow step `i`, with each place in which the value then is."""
    step = steps[i]
    if step.jump:
        target, growth = step.jump
        moved = place if isinstance(place, str) else place + growth
        if isinstance(moved, str) or moved >= 0:
            yield _index(steps, target), moved
    if not step.name.startswith(_NO_NEXT) and i + 1 < len(steps):
        yield from ((i + 1, after) for after in _places_after(step, place))


def _places_after(step: Step, place: Place) -> list[Place]:
    if isinstance(place, str):
        if place == step.assigns:  # it is overwritten
            return []
        return [place, *range(step.gives)] if place in step.reads else [place]
    if step.name == "SWAP":
        return [{0: step.arg - 1, step.arg - 1: 0}.get(place, place)]
    if step.name == "COPY":
        return [place + 1, 0] if place == step.arg - 1 else [place + 1]
    if place >= step.takes:
        return [place + step.gives - step.takes]
    if step.name in _COLLECT:
        return [step.arg - 1]
    if step.is_flat:
        return []
    variable = step.assigns or step.changes
    return [variable] if variable else [*range(step.gives)]


def _index(steps: list[Step], offset: int) -> int:
    """Find the step at `offset`. In Python 3.11, a call can be at the PRECALL before it."""
    i = bisect.bisect_right(steps, offset, key=lambda step: step.offset) - 1
    i = bisect.bisect_left(steps, steps[i].offset, key=lambda step: step.offset)
    return i + 1 if steps[i].name == "PRECALL" else i


# Reading the bytecode


@functools.lru_cache(maxsize=256)
def _steps(code: CodeType) -> list[Step]:
    steps: list[Step] = []
    stack: list[str] = []  # how each value on the stack was spelled, such as "self.path.append"
    stack_at: dict[int, list[str]] = {}
    previous: object = None  # the argument of the instruction before
    for step, argument in _instructions(code):
        stack = stack_at.pop(step.offset, stack)
        depth = step.arg if step.name in ("SWAP", "COPY") else step.takes
        stack[:0] = [""] * (depth - len(stack))  # an `except` starts with values already there
        if step.jump:
            stack_at[step.jump[0]] = stack[: len(stack) + step.jump[1]]
        step.operands = tuple(stack.pop() for _ in range(step.takes))[::-1]
        stack += [_name_variables(step, argument, previous)] * step.gives
        if step.name == "SWAP":
            stack[-1], stack[-step.arg] = stack[-step.arg], stack[-1]
        if step.name == "COPY":
            stack[-1] = stack[-1 - step.arg]
        if step.name != "PRECALL":
            previous = argument
        steps.append(step)
    return steps


def _name_variables(step: Step, argument: object, previous: object) -> str:
    """Fill in the variables that `step` reads and writes, and return how its result is spelled."""
    name, operands, result = step.name, step.operands, ""
    if name in _ATTRIBUTES:
        result = f"{operands[-1]}.{argument}"
        step.reads, step.is_flat = frozenset([result]), argument in _FLAT_NAMES
    elif isinstance(argument, CodeType):  # a lambda or a def holds the variables that it uses
        step.reads = outer_variables(argument)
    elif name.startswith("LOAD_") and any(kind in name for kind in _VARIABLES):
        step.reads, result = frozenset([str(argument)]), str(argument)
    elif name == "STORE_ATTR":
        step.assigns = f"{operands[-1]}.{argument}"
    elif name in ("STORE_SUBSCR", "STORE_SLICE"):
        step.changes = operands[1]
    elif name.startswith("STORE_"):
        step.assigns = str(argument)
        if isinstance(previous, str) and previous.endswith("="):  # an operator such as +=
            step.changes = step.assigns
    elif name == "BINARY_SUBSCR" or argument == "[]":
        result = operands[0] if operands else ""
    elif name in ("CALL", "CALL_KW"):
        owner, _, function = (operands[0] or operands[1]).rpartition(".")
        step.changes = owner if function in _ADDING_METHODS and owner not in ("np", "numpy") else ""
        makes_leaf = isinstance(previous, tuple) and "requires_grad" in previous
        step.is_flat = function in _FLAT_NAMES or makes_leaf
    if (step.assigns or step.changes).endswith((".data", ".grad")):  # an update by hand
        step.is_flat = True
    return result


def _instructions(code: CodeType) -> Iterator[tuple[Step, object]]:
    """Yield a `Step` for each instruction, with its argument. Python's versions differ here."""
    for instruction in dis.get_instructions(code):
        name, offset, arg = instruction.opname, instruction.offset, instruction.arg or 0
        argument = instruction.argval
        if "_FAST" in name and isinstance(argument, tuple):  # two instructions in one
            words = [word for word in name.split("_") if word in ("LOAD", "STORE")]
            for word, variable in zip(words, argument, strict=True):
                takes = int(word == "STORE")
                yield Step(offset, f"{word}_FAST", 0, takes, 1 - takes, None), variable
            continue

        effect = functools.partial(dis.stack_effect, instruction.opcode, instruction.arg)
        growth = {"PRECALL": 0, "CALL": -arg - 1, "RETURN_VALUE": -1}.get(name, effect(jump=False))
        jumps = instruction.opcode in dis.hasjrel
        if name.startswith(_ONLY_TAKE) or name in _COLLECT or (jumps and growth <= 0):
            takes = -growth
        elif name.startswith(("LOAD_", "PUSH_", "BUILD_")) and name not in _ATTRIBUTES:
            takes = max(1 - growth, 0)
        else:
            takes = 0 if name in ("SWAP", "COPY", "PRECALL", "KW_NAMES") else max(1 - growth, 1)
        jump = (argument, effect(jump=True)) if jumps else None
        step = Step(offset, name, arg, takes, takes + growth, jump)
        step.is_flat = name.startswith(_FLAT_INSTRUCTIONS)
        if name in ("KW_NAMES", "BINARY_OP"):
            argument = code.co_consts[arg] if name == "KW_NAMES" else instruction.argrepr
        yield step, argument
