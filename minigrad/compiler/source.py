"""Print a program as Python that a student can read and run."""

from __future__ import annotations

import inspect
import itertools
import keyword
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minigrad import random
from minigrad.compiler.errors import Line
from minigrad.compiler.loop_text import Kernel
from minigrad.compiler.program import (
    AsTensor,
    Instruction,
    Program,
    Value,
    add_at,
    assign,
    check,
    is_method,
    values_in,
)

_SYMBOLS = {
    getattr(operator, f"__{prefix}{name}__"): symbol + suffix
    for name, symbol in zip(
        "add sub mul truediv floordiv mod pow matmul and or xor lt le gt ge eq ne".split(),
        "+ - * / // % ** @ & | ^ < <= > >= == !=".split(),
        strict=True,
    )
    for prefix, suffix in [("", ""), ("i", "=")]
    if hasattr(operator, f"__{prefix}{name}__")
}
_SIGNS = {operator.neg: "-", operator.pos: "+", operator.invert: "~"}


class NumpySource:
    """`text` defines a function. The global names that it uses are in `variables`."""

    def __init__(
        self, program: Program, name: str, argument_names: list[str], labels: dict[int, str]
    ) -> None:
        self.program, self.labels = program, labels
        self.variables: dict[str, Any] = {"np": np}
        self.taken = {"np", *dir(__import__("builtins")), *keyword.kwlist}
        self.names: dict[Any, str] = {}
        self.counter = itertools.count(1)
        name = self._new_name(name)
        for value, label in zip(program.arguments, argument_names, strict=True):
            self.names[value] = self._new_name(label)
        body = _with_comments((step.line, self._statement(step)) for step in program.instructions)
        body += ["", f"return {self._text(program.returned, is_returned=True)}"]
        listed = ", ".join(self.names[value] for value in program.arguments)
        lines = [f"def {name}({listed}):", *(f"    {line}".rstrip() for line in body)]
        self.text = "\n".join(["import numpy as np", "", "", *lines, ""])

    def _new_name(self, label: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_") or "array"
        stem = stem if stem[0].isalpha() else f"layer_{stem}"
        spellings = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
        name = next(name for name in spellings if name not in self.taken)
        self.taken.add(name)
        return name

    def _statement(self, step: Instruction) -> list[str]:
        text = self._call(step)
        if step.kind == "view" and isinstance(step.result, Value) and len(text) <= 40:
            self.names[step.result] = (
                text  # a view costs nothing, so it is written where it is used
            )
            return []
        for value in values_in(step.result):
            self.names[value] = self._new_name(f"t{next(self.counter)}")
        if step.result is None:
            return [text]
        if isinstance(step.result, Value):
            return [f"{self.names[step.result]} = {text}"]
        targets = ", ".join("_" if x is None else self._text(x) for x in step.result)
        return [f"[{targets}] = {text}"]

    def _call(self, step: Instruction) -> str:
        function, args = step.function, step.args
        if function in (operator.getitem, operator.setitem):
            entry = f"{self._text(args[0])}[{', '.join(map(self._index, args[1])) or '()'}]"
            return entry if function is operator.getitem else f"{entry} = {self._text(args[2])}"
        if function is check:
            return f"assert {self._text(args[0])}.all()"
        texts = [self._text(x) for x in args]
        if function is assign or (function in _SYMBOLS and step.kind == "write"):
            return f"{texts[0]}[...] {_SYMBOLS.get(function, '=')} {texts[1]}"
        if function in _SYMBOLS:
            left = f"({texts[0]})" if texts[0].startswith("-") else texts[0]
            return f"{left} {_SYMBOLS[function]} {texts[1]}"
        if function in _SIGNS:
            return _SIGNS[function] + texts[0]
        if step.name == "transpose" and len(args) == 1 and not step.kwargs:
            return f"{texts[0]}.T"
        is_owned = bool(args) and inspect.unwrap(getattr(type(args[0]), step.name, len)) is function
        called = f"{texts.pop(0)}.{step.name}" if is_owned or is_method(function) else None
        texts += [f"{key}={self._text(x)}" for key, x in step.kwargs.items() if x is not False]
        texts += [
            f"{key}=False" for key, x in step.kwargs.items() if x is False and key != "keepdims"
        ]
        return f"{called or self._function(function)}({', '.join(texts)})"

    def _function(self, function: Callable[..., Any]) -> str:
        name = getattr(function, "__name__", "function")
        owner = getattr(function, "__self__", None)
        if function is add_at or isinstance(owner, np.ufunc):
            return "np.add.at" if function is add_at else f"np.{owner.__name__}.{name}"  # type: ignore[union-attr]
        for prefix, module in [("np.", np), ("np.linalg.", np.linalg)]:
            if vars(module).get(name) is function:
                return prefix + name
        return (
            name if function in (float, setattr, operator.abs) else self._variable(function, name)
        )

    def _variable(self, x: Any, label: str) -> str:
        if id(x) not in self.names:
            label = "generator" if x is random.generator else self.labels.get(id(x)) or label
            self.names[id(x)] = self._new_name(label)
            self.variables[self.names[id(x)]] = x
        return self.names[id(x)]

    def _index(self, part: Any) -> str:
        if not isinstance(part, slice):
            return self._text(part)
        ends = ["" if end is None else str(end) for end in (part.start, part.stop, part.step)]
        return ":".join(ends).removesuffix(":")

    def _text(self, x: Any, is_returned: bool = False) -> str:
        x = x.value if isinstance(x, AsTensor) else x
        if isinstance(x, Value):
            text = self.names.get(x) or self._outside(x)
            return f"{text}.copy()" if is_returned and x.buffer.role == "outside" else text
        if type(x) in (list, tuple) or (isinstance(x, tuple) and values_in(x)):
            items = ", ".join(self._text(item, is_returned) for item in x)
            return f"[{items}]" if isinstance(x, list) else f"({items}{',' * (len(x) == 1)})"
        if isinstance(x, dict):
            items = ", ".join(
                f"{key!r}: {self._text(item, is_returned)}" for key, item in x.items()
            )
            return f"{{{items}}}"
        if isinstance(x, np.dtype) or (isinstance(x, type) and issubclass(x, np.generic)):
            return f"np.{np.dtype(x).name}"
        if isinstance(x, float | np.floating):
            return re.sub(r"\b(inf|nan)\b", r"np.\1", repr(x))
        if x is None or x is ... or isinstance(x, int | str | slice | np.generic):
            return "..." if x is ... else repr(x)
        return (
            x.__name__ if x in (float, int, bool) else self._variable(x, type(x).__name__.lower())
        )

    def _outside(self, value: Value) -> str:
        """Name a weight after the student's variables, and write out a simple constant."""
        array = self.program.outside[value]
        is_unnamed = not {id(array), id(value.buffer.array)} & self.labels.keys()
        if (
            is_unnamed
            and isinstance(array, np.ndarray)
            and value.buffer not in self.program.scratch
        ):
            if array.dtype == np.int64 and np.array_equal(array, np.arange(array.size)):
                return f"np.arange({array.size})"
            if 0 < array.size <= 4:
                return f"np.array({self._text(array.tolist())}, {self._text(array.dtype)})"
        return self._variable(array, self.labels.get(id(value.buffer.array), "constant"))


def kernel_source(listing: list[tuple[Any, list[Kernel]]]) -> str:
    """Print each distinct kernel, and then the order in which they run."""
    numbers: dict[str, int] = {}

    def calls(step: Any, kernels: list[Kernel]) -> tuple[Line, list[str]]:
        if not kernels:
            return step.line, [f"{step.name}(...)  # called from Python"]
        found = [(numbers.setdefault(k.text, len(numbers) + 1), k.length) for k in kernels]
        return step.origin.line, [f"kernel_{n}(0, {length}, ...)" for n, length in found]

    body = _with_comments(itertools.starmap(calls, listing))
    run = "\n".join(["def run():", *(f"    {line}".rstrip() for line in body or ["pass"])])
    kernels = [text.replace("def kernel", f"def kernel_{n}", 1) for text, n in numbers.items()]
    return "\n\n\n".join([*kernels, run]) + "\n"


def _with_comments(steps: Iterable[tuple[Line, list[str]]]) -> list[str]:
    """Put the student's line above the statements that came from it."""
    lines: list[str] = []
    for line, group in itertools.groupby((s for s in steps if s[1]), lambda step: step[0]):
        comment = line.text or f"line {line.number}"
        lines += ["", f"# {'backward through: ' * line.is_backward}{comment}"]
        lines += [statement for _, statements in group for statement in statements]
    return lines[1:]
