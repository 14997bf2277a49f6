"""Whatever a program could not repeat is refused, with the student's line and a remedy."""

import itertools
import math
import random
import types

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from tests.compiler.programs import (
    assert_close,
    assert_refused,
    batch,
    classifier,
    leaf,
    numbers,
    training_step,
)

KEPT, TABLE, GENERATOR, NUMBERS = [], np.arange(3.0), np.random.default_rng(0), itertools.count()
IDLE = optim.SGD({}, lr=1)


def swallowing(t):
    try:
        return t.item()  # here
    except Exception:
        return 0


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda t, y, f: t.sum().item(), "item()"),  # here
        (lambda t, y, f: float(t.sum()), "item()"),  # here
        (lambda t, y, f: f"{t.sum():.3f}", "item()"),  # here
        (lambda t, y, f: t.data.tolist(), "tolist()"),  # here
        (lambda t, y, f: 1 if t.sum() > 0 else 2, "mg.where"),  # here
        (lambda t, y, f: max(t.sum(), 0), "mg.where"),  # here
        (lambda t, y, f: 1 if f > 0 else 2, "mg.where"),  # here
        (lambda t, y, f: math.exp(f), "np.exp"),  # here
        (lambda t, y, f: t[t > 0], "t[mask]"),  # here
        (lambda t, y, f: t.data[y == 0], "t[mask]"),  # here
        (lambda t, y, f: np.unique(y), "shape depends"),  # here
        (lambda t, y, f: np.where(y), "shape depends"),  # here
        (lambda t, y, f: np.allclose(t, 0), "Python bool"),  # here
        (lambda t, y, f: np.asarray(t), "np.asarray"),  # here
        (lambda t, y, f: TABLE[y], "array[t]"),  # here
        (lambda t, y, f: range(y[0]), "integer"),  # here
        (lambda t, y, f: t.data.flat, "flat"),  # here
        (lambda t, y, f: KEPT.append(t * 2), "Return it"),  # here
        (lambda t, y, f: swallowing(t.sum()), "item()"),
        (lambda t, y, f: IDLE.backward_step(t.sum), "backward_step"),  # here
    ],
)
def test_a_value_that_leaves_the_step_is_refused_and_nothing_changes(use, words):
    model, opt = classifier(nn.BatchNorm1d(5), nn.Dropout())
    train, before = training_step(model, opt), numbers([model, opt, mg.random.draw("random", 1)])
    mg.seed(0), classifier(nn.BatchNorm1d(5), nn.Dropout())
    step = mg.compile(lambda x, y, f: (train(x, y), use(model(x), y, f)))
    assert_refused(lambda: step(*batch(0), 0.5), words, calls=1)
    assert_close([model, opt, mg.random.draw("random", 1)], before, tolerance=0)
    if KEPT:
        assert np.isfinite((KEPT.pop() + 1).sum().item())


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x + np.random.normal(size=2),  # here
        lambda x: x * 2 if np.random.rand() < 2 else x,  # here
        lambda x: x * random.random(),  # here
        lambda x: x * (GENERATOR.random() < 2),  # here
        lambda x: x * np.random.default_rng().random(),  # here
        lambda x: x * (next(NUMBERS) % 100 == 99),  # here
    ],
)
def test_a_constant_that_differs_from_call_to_call_is_refused_by_the_third(step):
    step = mg.compile(step)
    assert_refused(lambda: step(mg.Tensor([1.0, 2.0])))


def test_a_counter_is_refused_even_before_it_has_made_a_difference():
    w, t = leaf(1.0), 0
    opt = optim.SGD([w], lr=0.1)

    @mg.compile
    def step():
        nonlocal t
        t += 1  # here
        (w * w).backward()
        if t % 4 == 0:
            opt.step()

    assert_refused(step, "`t`", "counter")


def test_a_counter_that_nothing_reads_is_only_a_side_effect():
    calls = 0

    @mg.compile
    def step(x):
        nonlocal calls
        calls += 1
        return 2 * x

    assert [step(float(i)) for i in range(9)] == list(range(0, 18, 2)) and calls == 2


def test_something_that_the_first_call_sets_up_is_no_fault():
    cache = {}

    @mg.compile
    def step(x):
        if not cache:
            cache["mask"] = np.arange(2.0)
            return x
        return x * cache["mask"]

    assert [step(np.ones(2)).tolist() for _ in range(5)] == [[1, 1]] + [[0, 1]] * 4


def test_an_array_that_plain_numpy_changes_inside_is_refused():
    noise = np.zeros(2)

    @mg.compile
    def before(x):
        noise[...] += 1  # here
        return x + noise

    @mg.compile
    def after(x):
        y = x + noise  # here
        noise[...] += 1
        return y

    for step in (before, after):
        assert_refused(lambda step=step: step(np.ones(2)), "plain")


def test_a_backward_pass_into_an_earlier_graph_is_refused():
    w = leaf(1.0)
    step = mg.compile(lambda h: (h * h).backward())  # here
    assert_refused(lambda: step(2 * w), "before the call")


def test_an_argument_that_is_also_changed_by_another_name_is_refused():
    w = leaf(1.0)
    step = mg.compile(lambda v: (v * w).backward())  # here
    assert_refused(lambda: step(w), "another name")


def test_an_op_whose_shape_depends_on_the_values_is_refused_when_it_changes():
    positive = mg.op(None)(lambda x: x[x > 0])
    step = mg.compile(lambda x: positive(x).sum())  # here
    assert [step(mg.Tensor([1.0, 2.0])).item() for _ in range(3)] == [3, 3, 3]
    assert_refused(lambda: step(mg.Tensor([1.0, -2.0])), "shape", calls=1)


@pytest.mark.parametrize("good_calls", [0, 1, 4])
@pytest.mark.parametrize("bad", [3, 2**40, -4, -(2**63)])
@pytest.mark.parametrize(
    "loss_of",
    [
        lambda w, y: nn.cross_entropy(w, y),
        lambda w, y: nn.cross_entropy(w, y * 1.0, ignore_index=1),
        lambda w, y: w[y].sum(),
        lambda w, y: w[y[:, None], y].sum(),
        lambda w, y: nn.binary_cross_entropy_with_logits(w[0], y / 2),
    ],
)
def test_a_bad_label_or_index_gives_the_usual_error_before_any_weight_changes(
    loss_of, bad, good_calls
):
    w = leaf(np.eye(3))
    opt = optim.SGD([w], lr=0.1)

    def step(y):
        opt.zero_grad()
        loss_of(w, y).backward()
        opt.step()

    compiled = mg.compile(step)
    for _ in range(good_calls):
        compiled(np.array([0, 1, 2]))
    before, errors = numbers([w, opt]), []
    for function in (step, compiled):
        with pytest.raises((IndexError, ValueError)) as caught:
            function(np.array([0, bad, 2]))
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]
    assert_close([w, opt], before, tolerance=0)
    compiled(np.array([0, 1, 2]))
    assert opt.state["0"]["step"] == good_calls + 1


def test_what_is_not_a_function_and_a_source_too_early_are_explained():
    with pytest.raises(TypeError, match="takes a function"):
        mg.compile(3)
    with pytest.raises(RuntimeError, match="Call it once"):
        mg.compile(abs).source()
    with pytest.raises(ValueError, match="'numpy' or 'kernels'"):
        mg.compile(abs).source("llvm")


@pytest.mark.parametrize(
    "backward",
    [
        lambda h, w: h.sum().backward(),
        lambda h, w: ((2 * h + 1) * w).sum().backward(),
        lambda h, w: mg.grad((h * w).sum(), [w]),
    ],
)
def test_a_backward_pass_cannot_go_through_the_result_of_a_compiled_function(backward):
    v, w = leaf([1.0]), leaf([2.0])
    part = mg.compile(lambda: v * 3)
    with pytest.raises(mg.CompileError, match="Compile the whole step"):
        backward(part(), w)
    result = part()
    with mg.no_grad():
        constants = part(), result * 1
    for h in (*constants, result.detach()):
        (h * w).sum().backward()
    assert (v.grad, w.grad) == (0, 9)


def test_a_counter_that_is_read_once_is_refused_and_an_attribute_gets_a_warning():
    n, state = 0, types.SimpleNamespace(steps=0)

    def every_fourth(x):
        nonlocal n
        return x * ((n := n + 1) % 4 == 0)  # here

    def counting(x):
        state.steps += 1
        return x

    step = mg.compile(every_fourth)
    assert_refused(lambda: step(1.0), "`n`")
    with pytest.warns(UserWarning, match="`state.steps` will not change at every call"):
        list(map(mg.compile(counting), [1.0, 2.0]))


def test_tables_new_optimizers_and_rates_under_a_scheduler_inside_are_refused():
    pd, w = pytest.importorskip("pandas"), leaf(1.0)
    opt = optim.SGD([w], lr=1.0)
    scheduler = optim.StepLR(opt, 10)
    assert_refused(lambda: mg.compile(abs)(pd.Series([1.0])), "to_numpy")  # here
    assert_refused(mg.compile(lambda: optim.Adam([w]).step()), "optimizer")  # here
    assert_refused(mg.compile(lambda: (scheduler.step(), opt.lr)), "rate")  # here
