"""A student's own rule gets the kernels that the built-in ones do, and short errors."""

import math

import numpy as np
import pytest

import minigrad as mg
from minigrad import optim
from minigrad.kernels import cpu


class Lion(optim.Optimizer):
    beta1 = optim.Hyperparameter(below=1)
    beta2 = optim.Hyperparameter(below=1)

    def __init__(self, params, lr=1e-4, beta1=0.9, beta2=0.99, **options):
        super().__init__(params, lr, **options)
        self.beta1, self.beta2 = beta1, beta2

    @staticmethod
    def rule(p, g, m, *, lr, beta1, beta2):
        blend = beta1 * m + (1 - beta1) * g
        p -= lr * (math.copysign(1, blend) if blend != 0 else 0)
        return p, beta2 * m + (1 - beta2) * g


def stepped(rule, dtype=np.float64, jit=True, **options):
    """Step the weight 1, with gradient 2 and rate 0.5."""
    param = mg.Param(np.ones(1, dtype), np.full(1, 2, dtype))
    opt = type("Mine", (optim.Optimizer,), {"rule": staticmethod(rule)})([param], 0.5, **options)
    opt.jit = jit
    opt.step()
    return param.data[0]


@pytest.mark.parametrize("jit", [True, False])
def test_lion_follows_its_paper_with_a_penalty(jit):
    rng = np.random.default_rng(0)
    p, m = rng.normal(size=50), 0
    param = mg.Param(p.copy(), np.zeros(50))
    opt = optim.from_config(Lion({}, 0.01, penalty=optim.L2(0.1)).config, [param])
    opt.jit = jit
    for _ in range(20):
        param.grad = rng.normal(size=50)
        opt.step()
        g = param.grad + 0.2 * p
        p, m = p - 0.01 * np.sign(0.9 * m + 0.1 * g), 0.99 * m + 0.01 * g
    np.testing.assert_allclose(param.data, p, rtol=1e-12)


def test_changing_a_hyperparameter_compiles_nothing():
    opt = optim.Adam([mg.Tensor([1.0], requires_grad=True)], penalty=optim.L2(0.1))
    opt.step()
    before = len(cpu._compiled)
    opt.lr, opt.betas, opt.eps, opt.weight_decay, opt.eps_hat = 1, (0, 0), 1, 1, True
    opt.penalty = optim.L2(0.5)
    opt.step()
    assert len(cpu._compiled) == before
    assert opt["0"].item() == pytest.approx(0.999 - 2 * 0.999 / (2 * 0.999 + 1))


def test_a_rules_names_cannot_clash_with_the_loops():
    def rule(data, i, grad, peak, *, lr, t, c=3, zero=4):
        return data - lr * i * t + c + zero, grad, peak

    assert stepped(rule) == 7


def misspelt(p, g, *, lr):
    return p - lr * gg  # noqa: F821


def forgets_state(p, g, m, *, lr):
    return p - lr * g


def returns_nothing(p, g, *, lr):
    p -= lr * g


def calls_the_uncompilable(p, g, *, lr):
    return p - lr * math.fsum([g])


def recursive(p, g, *, lr):
    return recursive(p, g, lr=lr)


def sign_without_zero(x):
    if x > 0:
        return 1
    elif x < 0:
        return -1


def asserts(p, g, *, lr):
    assert g != 0
    return p - lr * g


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (misspelt, r"test_rules.py, line \d+\) fails with NameError: name 'gg'"),
        (forgets_state, "`return p, m`"),
        (returns_nothing, "returned None"),
        (calls_the_uncompilable, r"(?s)test_rules.py, line \d+.*fsum.*opt.jit = False"),
        (recursive, "calls itself"),
        (lambda p, g: p - sign_without_zero(g), "sign_without_zero.*can end without returning"),
        (asserts, "`assert`"),
        (lambda p, g, v=1.0: (p - g / v, v), "'v' a default.*starts at 0"),
        (lambda p, g, lr: p, "after it"),
        (lambda p, g, *, beta: p, "takes 'beta'"),
    ],
)
def test_a_faulty_rule_gets_a_short_error(rule, message):
    with pytest.raises(optim.RuleError, match=message) as caught:
        stepped(rule)
    assert len(str(caught.value)) < 600


def test_a_rule_that_is_a_method_is_told_to_be_static():
    class Mine(optim.Optimizer):
        def rule(self, p, g, *, lr):
            return p

    with pytest.raises(optim.RuleError, match="@staticmethod"):
        Mine([mg.Tensor(1.0, requires_grad=True)], 0.1).step()


@pytest.mark.parametrize("jit", [True, False])
def test_comparisons_count_as_numbers_compiled_or_not(jit):
    assert stepped(lambda p, g: (g > 0) + (p > 0) - (g < 0), jit=jit) == 2


def test_plain_python_runs_what_no_compiler_could():
    seen = []
    assert stepped(lambda p, g, *, lr: seen.append((p, g, lr)) or p - lr * g, jit=False) == 0
    assert seen == [(1, 2, 0.5)]


def loops_and_indexes(p, g, *, lr):
    for _ in range(3):
        p -= lr * (0, g)[1]
    return p


def test_plain_python_runs_the_rule_as_it_was_written():
    assert stepped(loops_and_indexes, jit=False) == -2


@pytest.mark.parametrize("rule", [returns_nothing, forgets_state])
def test_plain_python_stores_no_missing_result(rule):
    with pytest.raises(optim.RuleError, match="must end by"):
        stepped(rule, jit=False)


def test_a_penalty_whose_strength_is_not_after_a_star_is_refused():
    class Mine(optim.Penalty):
        derivative = staticmethod(lambda p, strength=0.1: strength * p)

    with pytest.raises(optim.RuleError, match=r"put 'strength' after a \*"):
        optim.SGD([mg.Tensor(1.0, requires_grad=True)], 0.1, penalty=Mine()).step()


def test_a_rule_that_comes_back_uses_the_state_that_is_shown():
    phases = {"sum": lambda p, g, v: (p - (v + g), v + g), "plain": lambda p, g: p - g}

    class Phased(optim.Optimizer):
        rule = property(lambda self: phases[self._phase])

    param = mg.Param(np.zeros(1), np.ones(1))
    opt = Phased([param], 1)
    opt.jit = False
    for opt._phase in ("sum", "plain", "sum"):
        opt.step()
    assert param.data == -3 and opt.state["0"]["v"] == 1
