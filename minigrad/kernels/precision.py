"""Keep a rule's arithmetic in the float type of the weights.

To Numba, the 1 in ``1 - beta`` is a 64-bit integer and 0.9 is a float64. Either would turn float32
arithmetic into float64, which is several times slower. So we add one step to Numba's compiler.

That step sees a function in Numba's intermediate representation (IR): blocks of simple
assignments, such as ``a = 1``, ``b = a - beta`` and ``c = b * g``. This form needs no source file,
and is the same in every version of Python. The step also has Numba test that `np.sum` and the like
are given arrays, because only the compiler knows the type of each variable.
"""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

import numpy as np

from minigrad.kernels import checks

#: A function is changed only if it has a global of this name, which holds its float type.
MARK = "__minigrad_real__"

ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
BITWISE = ("and_", "or_", "xor", "lshift", "rshift")


def to_real(value: Any, real: type, keep_integers: bool = False) -> Any:
    """Convert a number, or the numbers in a tuple. Leave anything else as it is."""
    if isinstance(value, tuple):
        items = [to_real(item, real, keep_integers) for item in value]
        return getattr(value, "_make", tuple)(items)  # a named tuple has `_make`
    is_integer = isinstance(value, int) and not isinstance(value, bool)
    is_float = isinstance(value, float | np.floating)
    return real(value) if is_float or (is_integer and not keep_integers) else value


@functools.cache
def install(ir: ModuleType, rewrites: ModuleType, intrinsic: Any, types: ModuleType) -> None:
    """Add the step to a compiler. The CPU's and the GPU's each have their own four arguments."""

    # An intrinsic is a function that runs while Numba compiles, and receives its arguments' types.
    @intrinsic
    def match_type(context: Any, x: Any, other: Any) -> Any:
        """Give an integer the type of the float that it meets, as in ``lr * int(g)``."""
        meets_float = isinstance(x, types.Integer) and isinstance(other, types.Float)
        kind = other if meets_float else x
        return kind(kind, other), _first_argument  # Numba converts x to fit this signature

    def refuse_a_number(name: str, loc: Any) -> Any:
        def require_array(context: Any, x: Any) -> Any:
            if isinstance(x, types.Number | types.Boolean):
                raise checks.array_function_error(name, f"{loc.filename}, line {loc.line}")
            return x(x), _first_argument

        return intrinsic(require_array)

    class KeepPrecision(rewrites.Rewrite):  # type: ignore[name-defined]
        """Numba calls `match` for each block of a function, and then `apply` if that was true."""

        def __init__(self, state: Any) -> None:
            self.function, self.context = state.func_ir, state.typingctx
            self.real: Any = self.function.func_id.func.__globals__.get(MARK)
            self.waiting = list(self.function.blocks.values()) if self.real else []
            self.integers = self.needed_as_integers()

        def match(self, function: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
            self.block = block
            return any(block is other for other in self.waiting)

        def apply(self) -> Any:
            self.waiting = [other for other in self.waiting if other is not self.block]
            statements, self.block.body = self.block.body, []
            for statement in statements:
                if isinstance(statement, ir.Assign):
                    self.check_arrays(statement.value)
                    statement.value = self.convert(statement.value, statement.target.name)
                self.block.append(statement)
            return self.block

        def convert(self, value: Any, target: str) -> Any:
            """Return the new right-hand side of ``target = value``."""
            if _operator(value) in ARITHMETIC:
                a, b = value.lhs, value.rhs
                value.lhs, value.rhs = self.call(match_type, a, b), self.call(match_type, b, a)
            constant = self.constant(value)
            converted = to_real(constant, self.real, keep_integers=target in self.integers)
            return value if converted is constant else ir.Global(target, converted, value.loc)

        def check_arrays(self, value: Any) -> None:
            """Put a test of the type of `x` before ``np.sum(x)``, ``x.sum`` and the like."""
            op = getattr(value, "op", None)
            if op == "getattr" and value.attr in checks.ARRAY_FUNCTIONS:
                name, arguments = f".{value.attr}", [value.value]
            elif op == "call" and checks.is_array_function(called := self.constant(value.func)):
                name, arguments = checks.name_of(called), [*value.args, *dict(value.kws).values()]
            else:
                return
            if arguments and not isinstance(self.constant(arguments[0]), ModuleType):
                self.call(refuse_a_number(name, value.loc), arguments[0])
                self.context.refresh()  # so that it knows the new intrinsic

        def needed_as_integers(self) -> set[str]:
            """Name the indices, the operands of bit operations, and what they are made from."""
            found = []
            for statement in (statement for block in self.waiting for statement in block.body):
                value = statement.value if isinstance(statement, ir.Assign) else statement
                op = getattr(value, "op", None)
                if op == "getitem" or isinstance(value, ir.SetItem):
                    found += [value.index]
                elif op == "static_getitem" or isinstance(value, ir.StaticSetItem):
                    found += [value.index_var]
                elif _operator(value) in BITWISE:
                    found += [value.lhs, value.rhs]
            names = [variable.name for variable in found if variable]
            for name in names:  # the list grows while we walk through it
                for value in self.function._definitions[name]:
                    names += {source.name for source in self.sources(value)} - set(names)
            return set(names)

        def sources(self, value: Any) -> list[Any]:
            """List the variables that must be integers if `value` is to be one."""
            if isinstance(value, ir.Var):
                return [value]
            if not isinstance(value, ir.Expr) or _operator(value) in COMPARISONS:
                return []
            if value.op == "call":  # `int(x)` and `range(x)` give integers for any x
                return value.args if self.constant(value.func) in (min, max, abs, slice) else []
            return list(value.list_vars())

        def constant(self, value: Any) -> Any:
            """Return the literal, global or module attribute that `value` is, or else None."""
            if isinstance(value, ir.Var):
                definitions = self.function._definitions[value.name]
                return self.constant(definitions[0]) if len(definitions) == 1 else None
            if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
                return value.value
            if getattr(value, "op", None) == "getattr":
                owner = self.constant(value.value)
                return getattr(owner, value.attr, None) if isinstance(owner, ModuleType) else None
            return None

        def call(self, function: Any, *arguments: Any) -> Any:
            loc = arguments[0].loc
            name = self.append(ir.Global(function.__name__, function, loc))
            return self.append(ir.Expr.call(name, arguments, (), loc))

        def append(self, value: Any) -> Any:
            """Add ``variable = value`` to the block, and return the new variable."""
            variable = self.block.scope.make_temp(value.loc)
            self.block.append(ir.Assign(value, variable, value.loc))
            self.function._definitions[variable.name].append(value)
            return variable

    rewrites.register_rewrite("before-inference")(KeepPrecision)


def _operator(value: Any) -> str | None:
    """Name the operator, if `value` is of the form ``a + b`` or ``a += b``."""
    op = getattr(value, "op", None)
    if op in ("binop", "inplace_binop"):
        return str((value.fn if op == "binop" else value.immutable_fn).__name__)
    return None


def _first_argument(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if context.enable_nrt:  # an array counts its references
        context.nrt.incref(builder, signature.return_type, arguments[0])
    return arguments[0]
