"""Warn when a part of the loss has lost its gradient on the way through NumPy or `float`.

Code such as ``np.mean([a, b])`` or ``math.exp(t)`` asks a Tensor for its plain values, so the
result has no gradient. We call that a *leak*. It cannot be refused, because plotting and logging
ask in the same way. So each leak is only noted. The next backward pass warns if the leaked values
were used to compute its loss, which `flow` finds out from the student's code.
"""

from __future__ import annotations

import contextlib
import linecache
import sys
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from minigrad.autograd import callers, flow
from minigrad.autograd.callers import Caller
from minigrad.autograd.op import TensorBase, Value
from minigrad.param import tick

_MOST_LEAKS = 100  # a program that never calls backward() must not collect them without end


class LostGradientWarning(UserWarning):
    """A part of the loss was computed from a Tensor's plain values, and so has no gradient."""


@dataclass
class Leak:
    """A place where values left the graph. It holds no tensor, so it keeps no graph alive."""

    calls: list[tuple[CodeType, int, flow.Trail]]  # each caller that got the values, inner first
    holders: set[tuple[int, str]]  # arguments that now hold them, as (id, ".attribute" or "")
    line: int
    first: int  # when it first and last happened, by the clock in `param`
    last: int
    passed: int = 0  # when the first backward pass after it ran


class _Thread(threading.local):
    def __init__(self) -> None:
        self.leaks: dict[tuple[tuple[int, int], ...], Leak] = {}
        self.last_loss = 0  # when the loss of the last `backward()` was computed
        self.is_watching = True
        self.cell: CodeType | None = None  # the script or notebook cell that was last warned
        self.shown: dict[Any, Any] = {}  # the warnings that it has been shown


thread = _Thread()


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """Note no leaks within the block."""
    before, thread.is_watching = thread.is_watching, False
    try:
        yield
    finally:
        thread.is_watching = before


def note(tensor: Value, caller: FrameType) -> None:
    """Note that the code in `caller` has asked for the values of a tensor that has a gradient."""
    if not thread.is_watching or (tensor._node and tensor._node.time == thread.last_loss):
        return
    running = callers.find(caller)
    if not running or _is_only_a_look(caller, running[0].frame):
        return
    calls = []
    holders = set()
    for here in running:
        trail = flow.from_result(here.code, here.offset)
        calls.append((here.code, here.offset, trail))
        for variable in trail.shared:
            owner, dot, attribute = variable.partition(".")
            if owner in here.code.co_varnames and (x := here.variables().get(owner)) is not None:
                holders.add((id(x), dot + attribute))
        if not trail.is_returned:  # so the next caller does not get the values
            break
    key, now = tuple((id(code), offset) for code, offset, _ in calls), tick()
    earlier = thread.leaks.pop(key, None)
    first = earlier.first if earlier and not earlier.passed else now
    thread.leaks[key] = Leak(calls, holders, running[0].frame.f_lineno, first, now)
    if len(thread.leaks) > _MOST_LEAKS:
        del thread.leaks[next(iter(thread.leaks))]


def _is_only_a_look(frame: Any, student: FrameType) -> bool:
    """Tell whether matplotlib, or minigrad itself, is the one that wants the values."""
    while frame is not student:
        if frame.f_globals.get("__name__", "").startswith(("matplotlib", "minigrad.")):
            return True
        frame = frame.f_back
    return False


def check(order: list[Value], is_final: bool) -> None:
    """Warn of each leak that went into a loss. `order` lists the loss's tensors, newest first.

    A pass is not final if it makes a derivative that may become part of a later loss.
    """
    running, now = callers.find(sys._getframe()), tick()
    began = order[-1]._node.time if order else now
    for key, leak in list(thread.leaks.items()):
        if 0 < leak.passed < began:  # it belongs to an earlier loss
            del thread.leaks[key]
        elif running and _went_into_loss(leak, running, order):
            del thread.leaks[key]
            _warn(leak, running[-1].frame.f_code)
        elif is_final:
            leak.passed = leak.passed or now


def _went_into_loss(leak: Leak, running: list[Caller], order: list[Value]) -> bool:
    if _reaches_backward_pass(leak, running):
        return not order or bool(_constants_after(leak.first, order))
    # Code that we cannot follow may have read the values from a global variable or an attribute.
    for code, _, trail in leak.calls:
        if not trail.is_stored or any(code is caller.code for caller in running):
            continue
        if not callers.is_function(code):  # an earlier cell, whose variables still exist
            values = map(running[-1].frame.f_globals.get, trail.shared)
            return any(_is_in_graph(x, leak.first, order) for x in values)
        if _constants_after(leak.last, order) and order[-1]._node.time < leak.last:
            return True  # a function stored them in the middle of the forward pass
    return False


def _constants_after(time: int, order: list[Value]) -> list[Value]:
    """List the inputs without a gradient of ops after `time`. Leaked values can only be those."""
    inputs = (x for tensor in order if tensor._node.time > time for x in tensor._node.inputs)
    return [x for x in inputs if not (isinstance(x, TensorBase) and x._requires_grad)]


def _is_in_graph(x: object, time: int, order: list[Value]) -> bool:
    constants = _constants_after(time, order)
    if isinstance(x, np.ndarray | np.floating):  # an op keeps a copy, so compare the entries
        copies = (c for c in constants if type(c) is type(x) and c.dtype == x.dtype)
        return x.dtype.kind == "f" and bool(x.any()) and any(np.array_equal(c, x) for c in copies)
    return isinstance(x, TensorBase | float) and any(x is other for other in constants + order)


def _reaches_backward_pass(leak: Leak, running: list[Caller]) -> bool:
    """Follow the leaked values to the call, in `running[0]`, that started the backward pass."""
    here = running[0]
    inherited: set[str] = set()
    holders = set(leak.holders)
    for code, offset, trail in leak.calls:
        if code is here.code:
            if flow.reaches(trail, code, here.offset):
                return True
            continue
        inherited |= {v for v in trail.shared if v.split(".")[0] not in here.code.co_varnames}
        for outer in running:
            if outer.code is code and outer.offset != offset:
                holders |= {(id(x), "") for x in _passed_down(trail, outer, here)}

    shared = frozenset().union(*(trail.shared for _, _, trail in leak.calls))
    if not shared and not holders:
        return False
    visible = here.variables()
    held = {name + end for i, end in holders for name, x in visible.items() if id(x) == i}
    held |= {name for name, x in visible.items() if type(x) is FunctionType and _returns(x, shared)}
    trail = flow.from_variables(here.code, frozenset(inherited), frozenset(held))
    return bool(flow.reaches(trail, here.code, here.offset))


def _passed_down(trail: flow.Trail, outer: Caller, inner: Caller) -> Iterator[object]:
    """Yield the objects that bring the values into a call, such as ``train(noise)``."""
    for operand in flow.reaches(trail, outer.code, outer.offset):
        x = outer.variables().get(operand)
        if x is not None:
            yield x
        if not operand or isinstance(x, TensorBase):  # a part of the loss, as in ``update(a + b)``
            arguments = inner.code.co_varnames[: inner.code.co_argcount]
            yield from filter(callers.has_graph, map(inner.variables().get, arguments))


def _returns(function: FunctionType, variables: frozenset[str]) -> bool:
    """Tell whether a function computes its result from one of these outer variables."""
    code = function.__code__
    used = variables.intersection(code.co_names + code.co_freevars) - set(code.co_varnames)
    return bool(used) and flow.from_variables(code, used, frozenset()).is_returned


def _warn(leak: Leak, cell: CodeType) -> None:
    """Show a warning once in a loop, but again when a notebook cell is run again."""
    if cell is not thread.cell:
        thread.cell, thread.shown = cell, {}
    file = leak.calls[0][0].co_filename
    source = linecache.getline(file, leak.line).strip() or file
    text = (
        "A part of the loss has no gradient, because a Tensor became a plain array or number\n"
        f"  at line {leak.line}: {source}\n"
        "To keep the gradient, use ops such as mg.stack([a, b]).mean(), array @ t or mg.exp(t).\n"
        "If you want only the values, write t.data or t.item()."
    )
    warnings.warn_explicit(text, LostGradientWarning, file, leak.line, registry=thread.shown)
