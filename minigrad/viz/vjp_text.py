"""A vjp as a formula in the graph's own names: ``w.grad += z.grad * x``.

The text is read from the vjp's source code, so the picture cannot disagree with what ran, and an
op of the student's own is explained like any other.
"""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import textwrap
import types
from typing import Any

from minigrad.autograd import indexing
from minigrad.autograd.graph import node_of
from minigrad.autograd.op import Value, array_of
from minigrad.viz import notation


def describe(tensor: Any, g: Value, i: int, names: dict[int, str]) -> tuple[str, str]:
    """Return the formula for input `i`, and the vjp's code if it is more than a lambda."""
    node, name = node_of(tensor), names[id(tensor)]
    if node.op in (indexing.getitem, indexing.gather):  # their vjps give `Patches`, which say this
        indexed, index = names[id(node.inputs[0])], notation.index(tensor, names)
        return f"{indexed}.grad[{notation.one_line(index, 120)}] += {name}.grad", ""
    vjp = node.op.vjps[0 if node.op.variadic else i]
    arguments = [f"{name}.grad", name, *(notation.argument(x, names) for x in node.inputs)]
    static = {key: notation.static(value) for key, value in node.static.items()}
    statements, source = _read(vjp) if inspect.isfunction(vjp) else ([], "")

    result = None
    if statements:
        bind = inspect.signature(vjp).bind
        spelling = {k: _verbatim(v) for k, v in bind(*arguments, **static).arguments.items()}
        actual = bind(g, array_of(tensor), *node.values, **node.static)
        actual.apply_defaults()
        scope = {**vjp.__globals__, **inspect.getclosurevars(vjp).nonlocals, **actual.arguments}
        result = _follow(statements, spelling, scope)
    if result is None or (source and len(ast.unparse(result)) > 140):
        listed = ", ".join(arguments + [f"{key}={value}" for key, value in static.items()])
        result = _verbatim(f"{vjp.__name__ if source else 'vjp_of_' + node.op.name}({listed})")
    if node.op.variadic:
        result = ast.Subscript(result, ast.Constant(i), ast.Load())
    return f"{arguments[2 + i]}.grad += {notation.one_line(ast.unparse(result), 240)}", source


@functools.lru_cache(maxsize=256)
def _read(vjp: types.FunctionType) -> tuple[list[ast.stmt], str]:
    """Return a function's statements, and its text unless it is a lambda."""
    code = vjp.__code__
    try:
        if code.co_name != "<lambda>":
            source = textwrap.dedent(inspect.getsource(code)).strip()
            definition: Any = ast.parse(source).body[0]
            return definition.body[ast.get_docstring(definition) is not None :], source
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):  # typed at a prompt that keeps no source
        return [], ""
    # Several lambdas can share a line. Ours is the innermost whose body holds its instructions.
    spots = {(line, column) for line, _, column, end in code.co_positions() if end}
    for node in reversed(list(ast.walk(tree))):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            body = node.body
            first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
            if spots and all(first <= spot <= last for spot in spots):
                return [ast.Return(body)], ""
    return [], ""


def _follow(
    statements: list[ast.stmt], spelling: dict[str, ast.expr], scope: dict[str, Any]
) -> ast.expr | None:
    """Take the branches that the vjp takes, and write what it returns as one expression.

    `spelling` says how to write each variable and `scope` holds its value. A vjp with more in it
    than assignments, ifs and returns gives None.
    """

    def value(expression: ast.expr) -> Any:
        return eval(compile(ast.Expression(expression), "<vjp>", "eval"), scope)

    pending = list(statements)
    while pending:
        match pending.pop(0):
            case ast.Return(ast.IfExp(test, then, otherwise)):
                pending = [ast.Return(then if value(test) else otherwise)]
            case ast.Return(ast.expr() as result):
                return _Respell(spelling).visit(copy.deepcopy(result))
            case ast.If(test, then_block, otherwise_block):
                pending[:0] = then_block if value(test) else otherwise_block
            case ast.Assign([ast.Name(variable)], right):
                scope[variable] = value(right)
                spelling[variable] = _Respell(spelling).visit(copy.deepcopy(right))
            case _:
                break
    return None


class _Respell(ast.NodeTransformer):
    def __init__(self, spelling: dict[str, ast.expr]) -> None:
        self.spelling = spelling

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.spelling.get(node.id, node)


def _verbatim(text: str | tuple[str, ...]) -> ast.expr:
    """Make an expression that is written as `text`, whatever characters that holds."""
    return ast.Name(f"({', '.join(text)})" if isinstance(text, tuple) else str(text), ast.Load())
