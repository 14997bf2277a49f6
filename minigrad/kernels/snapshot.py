"""Copy a rule together with every outside value that it reads.

A compiler builds the globals that a rule reads into the kernel, so the kernel is out of date as
soon as one of them changes. To notice that, we compile a copy of the rule that can reach nothing
but the values in its snapshot, and we name the kernel by a hash of those same values.
"""

from __future__ import annotations

import builtins
import enum
import hashlib
import inspect
import pickle
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from minigrad.kernels import checks, precision, rules
from minigrad.kernels.fusion import Update
from minigrad.kernels.rules import RuleError, Scalar


def digest(update: Update, real: type, *more: object) -> str:
    """Hash an update and `more`. Two kernels with the same digest are the same code."""
    snapshot = Snapshot(real)
    for function in filter(None, [update.rule, update.penalty]):
        snapshot.function(function)
    facts = [update.source(), real, snapshot.facts, more]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


class Snapshot:
    """Copies functions for the float type `real`, and applies `jit` to each copy."""

    def __init__(self, real: type, jit: Callable[[Scalar], Scalar] = lambda copy: copy) -> None:
        self.real, self.jit = real, jit
        self.facts: list[object] = []  # all that went into the copies, in order
        self._unfinished: list[Scalar] = []

    def function(self, function: Scalar) -> Scalar:
        """Copy `function`, the functions that it calls, and the values that they read."""
        if function in self._unfinished:
            raise RuleError(f"{rules.place(function)} calls itself, which a kernel cannot do")
        self._unfinished.append(function)
        checks.check_branches(function)
        code, names = function.__code__, rules.attributes(function)
        outside = {n: self._value(x, names[n]) for n, x in rules.outside_values(function).items()}
        defaults = tuple(self._value(x, names[None]) for x in _defaults(function))
        self.facts += [_spell_out(code), list(outside), len(defaults)]
        self._unfinished.pop()

        arguments = code.co_argcount + code.co_kwonlyargcount  # Numba has no keyword-only ones
        copy = FunctionType(
            code.replace(co_argcount=arguments, co_kwonlyargcount=0),
            {"__name__": __name__, precision.MARK: self.real, **outside},
            argdefs=precision.to_real(defaults, self.real),
            closure=tuple(CellType(outside[name]) for name in code.co_freevars),
        )
        return self.jit(copy)

    def _value(self, value: Any, names: list[str], parents: tuple[int, ...] = ()) -> Any:
        """Copy one outside value. Of its attributes, only those in `names` can be read."""
        if helper := rules.as_helper(value):
            return self.function(helper)
        if isinstance(value, tuple | list):
            self.facts.append((getattr(value, "_fields", None), len(value)))
            return getattr(value, "_make", tuple)([self._value(x, names, parents) for x in value])
        if _is_namespace(value, names):
            # Numba reads attributes from modules only, so a class or an object becomes a module.
            copy = ModuleType(getattr(value, "__name__", type(value).__name__))
            for name in names:
                # Modules may refer to each other in a circle, which is followed only once round.
                if parents.count(id(value)) < 2 and hasattr(value, name):
                    self.facts.append((name, len(parents)))
                    found = self._value(getattr(value, name), names, (*parents, id(value)))
                    setattr(copy, name, found)
            return copy
        if isinstance(value, np.ndarray):
            value = value.astype(self.real if value.dtype.kind == "f" else value.dtype)
        if checks.is_random(value):
            checks.warn_of_randomness(self._unfinished[-1])
        self.facts.append(_spell_out(value))
        return value


def _is_namespace(value: Any, names: list[str]) -> bool:
    """Tell whether `value` is a module, or a user's class or object with one of `names`."""
    if isinstance(value, ModuleType):
        return True
    kind = value if isinstance(value, type) else type(value)
    is_built_in = getattr(builtins, kind.__name__, None) is kind
    if is_built_in or rules.is_from_a_library(kind) or issubclass(kind, tuple | enum.Enum):
        return False  # Numba understands these as they are
    return any(hasattr(value, name) for name in names)


def _spell_out(value: Any) -> object:
    """Turn `value` into something whose `repr` is complete, and the same in every process."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars
        constants = [_spell_out(constant) for constant in value.co_consts]
        return value.co_code, value.co_exceptiontable, names, constants
    if checks.is_random(value):  # its pickle would hold the state of the generator
        return type(value.__self__).__name__, value.__name__
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return value


def _defaults(function: Scalar) -> list[Any]:
    """List the defaults of the last arguments, back to the first argument that has none."""
    values: list[Any] = []
    arguments = inspect.signature(function, follow_wrapped=False).parameters
    for argument in reversed([*arguments.values()]):
        if argument.default is argument.empty:
            break
        values.insert(0, argument.default)
    return values
