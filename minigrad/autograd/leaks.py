"""Warn when a part of the loss has lost its gradient on the way through NumPy or `float`.

Code such as ``np.mean([a, b])`` or ``math.exp(t)`` asks a Tensor for its plain values, so the
result has no gradient. We call that a *leak*. It cannot be refused, because plotting and logging
ask in the same way. So each leak is only noted. The next backward pass warns if the leaked values
were used to compute its loss, which `flow` finds out from the student's code.
"""

from __future__ import annotations

import contextlib
import inspect
import linecache
import os
import sys
import sysconfig
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType
from typing import Any

from minigrad.autograd import flow
from minigrad.autograd.op import TensorBase, Value
from minigrad.param import tick

_MINIGRAD = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = (_MINIGRAD, sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_MOST_LEAKS = 100  # a program that never calls backward() must not collect them without end


class LostGradientWarning(UserWarning):
    """A part of the loss was computed from a Tensor's plain values, and so has no gradient."""


@dataclass
class Leak:
    """A place where values left the graph. It holds no tensor, so it keeps no graph alive."""

    calls: list[tuple[CodeType, int, flow.Trail]]  # the functions that got the values, inner first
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
    frames = _students_frames(caller)
    if not frames or _is_only_a_look(caller, frames[0]):
        return
    calls = []
    holders = set()
    for frame in frames:  # the values go to the calling function only if they are returned
        trail = flow.from_result(frame.f_code, frame.f_lasti)
        calls.append((frame.f_code, frame.f_lasti, trail))
        for variable in trail.shared:
            owner, dot, attribute = variable.partition(".")
            if owner in frame.f_code.co_varnames and (x := _locals(frame).get(owner)) is not None:
                holders.add((id(x), dot + attribute))
        if not trail.is_returned:
            break
    key, now = tuple((id(code), offset) for code, offset, _ in calls), tick()
    earlier = thread.leaks.pop(key, None)
    first = earlier.first if earlier and not earlier.passed else now
    thread.leaks[key] = Leak(calls, holders, frames[0].f_lineno, first, now)
    if len(thread.leaks) > _MOST_LEAKS:
        del thread.leaks[next(iter(thread.leaks))]


def check(order: list[Value], is_final: bool) -> None:
    """Warn of each leak that went into a loss. `order` lists the loss's tensors, newest first.

    A pass is not final if it makes a derivative that may become part of a later loss.
    """
    frames, now = _students_frames(sys._getframe()), tick()
    began = order[-1]._node.time if order else now
    for key, leak in list(thread.leaks.items()):
        if 0 < leak.passed < began:  # it belongs to an earlier loss
            del thread.leaks[key]
        elif frames and _went_into_loss(leak, frames, order):
            del thread.leaks[key]
            _warn(leak, frames[-1].f_code)
        elif is_final:
            leak.passed = leak.passed or now


def _went_into_loss(leak: Leak, frames: list[FrameType], order: list[Value]) -> bool:
    if _reaches_backward_pass(leak, frames):
        return not order or _took_constant_after(leak.first, order)
    # Values in an attribute or a global variable can be read by a function that we cannot follow.
    # They count if they were put there in the middle of the forward pass.
    running = {id(frame.f_code) for frame in frames}
    return (
        any(trail.is_stored and id(code) not in running for code, _, trail in leak.calls)
        and _took_constant_after(leak.last, order)
        and order[-1]._node.time < leak.last
    )


def _took_constant_after(time: int, order: list[Value]) -> bool:
    """Leaked values can come back only as an input that has no gradient."""
    inputs = (x for tensor in order if tensor._node.time > time for x in tensor._node.inputs)
    return any(not (isinstance(x, TensorBase) and x._requires_grad) for x in inputs)


def _reaches_backward_pass(leak: Leak, frames: list[FrameType]) -> bool:
    """Follow the leaked values to the call, in `frames[0]`, that started the backward pass."""
    code, offset = frames[0].f_code, frames[0].f_lasti
    inherited: set[str] = set()
    holders = set(leak.holders)
    for leaked_in, leaked_at, trail in leak.calls:
        if leaked_in is code:
            if flow.reaches(trail, code, offset):
                return True
            continue
        inherited |= {name for name in trail.shared if name.split(".")[0] not in code.co_varnames}
        for frame in frames:
            if frame.f_code is leaked_in and frame.f_lasti != leaked_at:
                holders |= {(id(x), "") for x in _passed_down(trail, frame, frames[0])}

    shared = frozenset().union(*(trail.shared for _, _, trail in leak.calls))
    if not shared and not holders:
        return False
    visible = frames[0].f_globals | _locals(frames[0])
    held = {name + end for i, end in holders for name, x in visible.items() if id(x) == i}
    held |= {name for name, x in visible.items() if type(x) is FunctionType and _returns(x, shared)}
    trail = flow.from_variables(code, frozenset(inherited), frozenset(held))
    return bool(flow.reaches(trail, code, offset))


def _passed_down(trail: flow.Trail, outer: FrameType, inner: FrameType) -> Iterator[object]:
    """Yield the objects that bring the values into a call, such as ``train(noise)``."""
    for operand in flow.reaches(trail, outer.f_code, outer.f_lasti):
        x = (outer.f_globals | _locals(outer)).get(operand)
        if x is not None:
            yield x
        if not operand or isinstance(x, TensorBase):  # a part of the loss, as in ``update(a + b)``
            arguments = map(
                _locals(inner).get, inner.f_code.co_varnames[: inner.f_code.co_argcount]
            )
            yield from filter(_has_graph, arguments)


def _has_graph(x: object) -> bool:
    return isinstance(x, TensorBase) and x._node is not None


def _returns(function: FunctionType, variables: frozenset[str]) -> bool:
    """Tell whether a function computes its result from one of these outer variables."""
    code = function.__code__
    used = variables.intersection(code.co_names + code.co_freevars) - set(code.co_varnames)
    return bool(used) and flow.from_variables(code, used, frozenset()).is_returned


def _locals(frame: FrameType) -> dict[str, Any]:
    """Read a function's variables. Before Python 3.13, that leaves a copy of them in the frame."""
    kept = frame.f_locals
    variables = dict(kept)
    if type(kept) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        for name, x in variables.items():
            if _has_graph(x):  # or that copy would keep its graph alive
                del kept[name]
    return variables


def _warn(leak: Leak, cell: CodeType) -> None:
    """Show a warning once in a loop, but again when a notebook cell is run again."""
    if cell is not thread.cell:
        thread.cell, thread.shown = cell, {}
    file = leak.calls[0][0].co_filename
    source = linecache.getline(file, leak.line).strip() or file
    text = (
        "A part of the loss has no gradient. It was computed from a Tensor that was turned into a "
        f"plain array or number\n  at line {leak.line}: {source}\n"
        "To keep the gradient, use minigrad's ops, such as mg.stack([a, b]).mean(), array @ t or "
        "mg.exp(t). If you want only the values, write t.data or t.item()."
    )
    warnings.warn_explicit(text, LostGradientWarning, file, leak.line, registry=thread.shown)


def _students_frames(frame: FrameType | None) -> list[FrameType]:
    """List the student's running functions, from the innermost out to the script or the cell."""
    frames = []
    while frame:
        file = frame.f_code.co_filename
        if not (file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file):
            frames.append(frame)
            if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:  # it is not a function
                break
        frame = frame.f_back
    return frames


def _is_only_a_look(frame: Any, student: FrameType) -> bool:
    """Tell whether matplotlib, or minigrad itself, is the one that wants the values."""
    while frame is not student:
        if frame.f_globals.get("__name__", "").startswith(("matplotlib", "minigrad.")):
            return True
        frame = frame.f_back
    return False
