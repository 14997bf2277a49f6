"""Ctrl-C, or a rule that raises, leaves the weights, the state and the count in agreement."""

import contextvars
import copy
import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.autograd.mode import mode

PACKAGE = str(Path(mg.__file__).parent)


def leaves(size=2):
    found = {key: mg.Tensor(np.arange(size) + 1.0, requires_grad=True) for key in "abc"}
    for leaf in found.values():
        leaf.grad = 1
    return found


def adam(jit=True, **options):
    opt = optim.Adam(leaves(), lr=0.1, **options)
    opt.set_lr({"b": 0.2})  # which makes two groups
    opt.jit = jit
    opt.step()
    return opt


def everything(thing):
    weights = dict(thing) if isinstance(thing, optim.base.BaseOptimizer) else {}
    return repr((weights, thing.state_dict()))


def interrupt_at_line(n, action, thing):
    """Send a real Ctrl-C before the library's n-th line. Tell whether it ran that many."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == n:
            signal.raise_signal(signal.SIGINT)
        # A tracer can raise between lines where Python itself never does, as in a `finally`.
        is_guard = frame.f_code.co_qualname.startswith("uninterrupted")
        return trace if frame.f_code.co_filename.startswith(PACKAGE) and not is_guard else None

    # A tracer can also skip the exit of a `with`, so NumPy's and the graph's settings are put back.
    before = sys.gettrace()
    sys.settrace(trace)
    try:
        contextvars.copy_context().run(action, thing)
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
        vars(mode).clear()
    assert next(lines) <= n, "the interrupt was lost"
    return False


def stepped(thing):
    thing.step()
    return thing


def trust_region_step(opt):
    w, old = opt["a"], opt["a"].detach()
    opt.trust_region_backward_step(lambda: ((w * w).sum(), ((w - old) ** 2).sum()), 0.1)


def scheduler():
    return optim.ExponentialLR(adam(), 0.5)


def loading(other):
    state = other.state_dict()
    return lambda thing: thing.load_state_dict(state)


CHANGES = {
    "step": lambda: (adam(), optim.Adam.step),
    "step with a peak": lambda: (adam(uniform=True), optim.Adam.step),
    "uncompiled step": lambda: (adam(jit=False), optim.Adam.step),
    "trust region": lambda: (optim.ConjugateGradient(leaves(), 1), trust_region_step),
    "reset": lambda: (adam(), optim.Adam.reset),
    "set_lr": lambda: (adam(), lambda opt: opt.set_lr({"a": 1, "c": 2})),
    "scheduler": lambda: (scheduler(), optim.ExponentialLR.step),
    "load an optimizer": lambda: (adam(), loading(stepped(adam(eps=0.5)))),
    "load a scheduler": lambda: (scheduler(), loading(stepped(scheduler()))),
    "load a model": lambda: (nn.Linear(2, 2), loading(nn.Linear(2, 2))),
}


STRIDES = {"trust region": 47, "uncompiled step": 11, "load an optimizer": 17}  # to save time


@pytest.mark.parametrize("name", CHANGES)
def test_ctrl_c_at_any_line_leaves_a_change_made_or_not_made(name):
    original, action = CHANGES[name]()

    def fresh():
        thing = copy.deepcopy(original)
        if isinstance(thing, optim.Optimizer):
            thing.step()  # so that its plan is ready
        return thing

    finished = fresh()
    action(finished)
    allowed = {everything(fresh()), everything(finished)}
    assert len(allowed) == 2
    for n in itertools.count(0, STRIDES.get(name, 3)):
        thing = fresh()
        if not interrupt_at_line(n, action, thing):
            break
        assert everything(thing) in allowed, n
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert n > 5


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX timer")
def test_a_signal_that_arrives_while_the_kernel_runs_waits_for_the_count():
    opt = optim.SGD(leaves(50_000), lr=1.0)
    opt.set_lr({"b": 2.0})
    opt.step()
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    gc.disable()  # Python drops an exception that is raised in one of the collector's callbacks
    try:
        for delay in np.random.default_rng(0).uniform(1e-5, 1e-3, 100):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(100_000):
                    opt.step()
            t = opt.state["a"]["step"]
            assert [opt.state[key]["step"] for key in "bc"] == [t, t]
            assert [opt[key].data[0] for key in "abc"] == [1 - t, 1 - 2 * t, 1 - t]
    finally:
        gc.enable()
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_a_class_may_gain_attributes_while_its_first_optimizer_is_made():
    """That happens if a second thread makes one too: Python adds `__annotations__` on demand."""

    class Fresh(optim.SGD):
        pass

    numbers = itertools.count()
    sys.setprofile(lambda *_: setattr(Fresh, f"_added_{next(numbers)}", None))
    try:
        opt = Fresh({}, lr=0.5, momentum=0.25)
    finally:
        sys.setprofile(None)
    assert hasattr(Fresh, "_added_0") and opt.config["momentum"] == 0.25


def test_another_thread_can_step():
    opt = optim.SGD(leaves(), lr=1.0)
    thread = threading.Thread(target=opt.step)
    thread.start()
    thread.join()
    assert opt["a"].data.tolist() == [0, 1]


FAILS_HALFWAY = """
import math, minigrad as mg
class Root(mg.optim.Optimizer):
    @staticmethod
    def rule(p, g, total, *, lr):
        return p - lr * math.sqrt(g), total + g
a, b = (mg.Tensor([1.0, 2.0], requires_grad=True) for _ in "ab")
a.grad, b.grad = [1, 1], [1, -1]
opt = Root({"a": a, "b": b}, lr=1.0)
opt.set_lr({"b": 0.5})
opt.jit = JIT
try:
    opt.step()
except ValueError:
    print([(w.data.tolist(), opt.state[k]["step"], opt.state[k]["total"].tolist())
           for k, w in opt.items()])
"""
UNCHANGED = f"{[([1.0, 2.0], 0, [0.0, 0.0])] * 2}\n"


def test_an_uncompiled_rule_that_raises_halfway_changes_nothing(capsys):
    exec(FAILS_HALFWAY, {"JIT": False})
    assert capsys.readouterr().out == UNCHANGED


def test_nor_does_one_that_numba_was_told_not_to_compile():
    command = [sys.executable, "-c", FAILS_HALFWAY.replace("JIT", "True")]
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert subprocess.check_output(command, env=settings, text=True) == UNCHANGED
