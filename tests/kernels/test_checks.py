"""A rule that would compile to something else than it says is refused, or warned about."""

import logging
import random
import types
import warnings

import numpy as np
import pytest

from minigrad import optim
from minigrad.kernels import checks
from tests.kernels.test_rules import stepped

TABLE, average = np.array([1.0, 2.0]), np.mean


def norm(x):
    return np.sqrt(np.sum(x * x))


tools = types.ModuleType("tools")
tools.norm = norm


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("g / np.sqrt(np.sum(g * g))", "np.sum"),
        ("g / norm(g)", "np.sum"),
        ("g / tools.norm(g)", "np.sum"),
        ("average(np.abs(g))", "np.mean"),
        ("np.mean(g > 0)", "np.mean"),
        ("np.linalg.norm(g)", "np.linalg.norm"),
        ("np.nanmax(a=g)", "np.nanmax"),
        ("np.dot(p, g)", "np.dot"),
        ("g.sum()", ".sum"),
        ("np.square(g).mean()", ".mean"),
        ("g / g.size", ".size"),
        ("np.std(g) if g > 1 else p", "np.std"),
        ("g.max() if g > 1 else p", ".max"),
    ],
)
def test_an_array_function_on_one_entry_is_refused(expression, name, jit):
    with pytest.raises(optim.RuleError, match=rf"^{name} \(at .*line \d.*one entry.*tensor_rule"):
        stepped(eval(f"lambda p, g: {expression}"), jit=jit)


@pytest.mark.parametrize("jit", [True, False])
def test_an_array_function_in_a_penalty_is_refused(jit):
    class GroupLasso(optim.Penalty):
        derivative = staticmethod(lambda p: p / norm(p))

    with pytest.raises(optim.RuleError, match="tensor_rule"):
        stepped(lambda p, g: p - g, jit=jit, penalty=GroupLasso())


def test_plain_python_allows_array_functions_on_arrays():
    def rule(p, g, *, by=2):
        logging.debug("p is %f", p)
        return by * np.sum(TABLE) + TABLE.max() + np.clip(g, 0, 1) + np.abs([p, g]).sum()

    assert stepped(rule, jit=False) == 6 + 2 + 1 + 3


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize("draw", ["random.uniform(5, 6)", "np.random.uniform(5, 6)"])
def test_random_numbers_come_with_a_warning(draw, jit):
    with pytest.warns(UserWarning, match="do not follow mg.seed"):
        assert (
            5 <= stepped(eval(f"lambda p, g: {draw}", {"np": np, "random": random}), jit=jit) <= 6
        )


def rule_of(*lines):
    scope = {}
    exec("\n    ".join(["def rule(p, g):", *lines]), scope)
    return scope["rule"]


@pytest.mark.parametrize(
    "lines",
    [
        ["if g > 0: s = 1", "return p - s"],
        ["if g > 0: s = 1", "elif g < 0: s = -1", "return p - s"],
        ["if g == 0: return p", "if g > 0: s = 1", "s *= 2", "return p - s"],
        ["if g > 0:", "    if p > 0: s = 1", "else: s = 2", "return p - s"],
        ["def sign(x):", "    if x > 0: s = 1", "    return s", "return p - sign(g)"],
    ],
)
def test_a_variable_that_a_branch_leaves_unset_is_refused(lines):
    with pytest.raises(optim.RuleError, match="can leave 's' unset"):
        stepped(rule_of(*lines))


@pytest.mark.parametrize(
    "lines",
    [
        ["if g > 0: s = 3", "if g > 0: p -= s", "return p"],
        ["for _ in range(3): s = g + 1", "return p - s"],
    ],
)
def test_a_variable_that_may_well_be_set_only_draws_a_warning(lines):
    with pytest.warns(UserWarning, match="can leave 's' unset"):
        assert stepped(rule_of(*lines)) == -2


@pytest.mark.parametrize(
    "lines",
    [
        ["if g > 0: s = 1", "else: s = 2", "return p - s"],
        ["if g > 0: s = 1", "else: return p", "return p - s"],
        ["if g > 0:", "    s = 1", "    p -= s", "return p"],
        ["while True:", "    s = g = g / 2", "    if s < 1: break", "return s"],
        ["for i in range(3):", "    s = i * g", "    p -= s", "return p"],
        ["s = 2", "f = lambda x: s * x", "return f(g)"],
        ["return sum([s * s for s in (p, g)])"],
        ["try: return p / g", "except Exception: return p"],
    ],
)
def test_branches_that_are_right_pass_in_silence(lines):
    with warnings.catch_warnings(action="error"):
        checks.check_branches(rule_of(*lines))


def ping(x):
    return pong(x) if x > 1 else x


def pong(x):
    return ping(x / 2)


def test_helpers_that_call_each_other_are_refused_but_run_as_plain_python():
    with pytest.raises(optim.RuleError, match="calls itself"):
        stepped(lambda p, g: ping(g))
    assert stepped(lambda p, g: ping(g), jit=False) == 1
