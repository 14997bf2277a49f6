import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minigrad as mg
from minigrad import optim

CLIPS = [optim.clip_grad_norm, optim.clip_grad_value]


def with_grad(grad, dtype=np.float64, device="cpu"):
    w = mg.Tensor(mg.Tensor(np.ones_like(grad, dtype)).to(device), requires_grad=True)
    w.grad = grad
    return w


def pairs(torch):
    """The same gradients, here and in PyTorch."""
    grads = [np.random.default_rng(0).normal(size=shape) for shape in [(3, 4), (), (5,)]]
    theirs = [torch.zeros(g.shape, dtype=torch.float64) for g in grads]
    for w, g in zip(theirs, grads, strict=True):
        w.grad = torch.tensor(g)
    return [with_grad(g) for g in grads], theirs


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, math.inf])
@pytest.mark.parametrize("max_norm", [0, 0.5, 1000, math.inf])
def test_the_norm_and_the_clipped_gradients_are_pytorchs(torch, max_norm, p):
    ours, theirs = pairs(torch)
    expected = torch.nn.utils.clip_grad_norm_(theirs, max_norm, p).item()
    assert optim.clip_grad_norm(ours, max_norm, p) == pytest.approx(expected, rel=1e-14)
    for w, reference in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(w.grad, reference.grad.numpy(), rtol=1e-14)
        assert (w.data == 1).all()


@pytest.mark.parametrize("bound", [0, 0.5, math.inf])
def test_clipped_values_are_pytorchs(torch, bound):
    ours, theirs = pairs(torch)
    optim.clip_grad_value(ours, bound)
    torch.nn.utils.clip_grad_value_(theirs, bound)
    for w, reference in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(w.grad, reference.grad.numpy())


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1))
def test_any_finite_float32_gradient_ends_within_the_bound(values):
    w = with_grad(values, np.float32)
    assert optim.clip_grad_norm(w, 1.0) == pytest.approx(math.hypot(*values), rel=1e-12, abs=0)
    assert math.hypot(*w.grad) <= 1 + 1e-6


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 8e37), (np.float64, 1e200)])
def test_a_norm_whose_square_overflows_is_right(dtype, size):
    w, small = with_grad([3 * size, 4 * size], dtype), with_grad([1.0], np.float32)
    assert optim.clip_grad_norm([w, small], 1e-8) == pytest.approx(5 * size)
    np.testing.assert_allclose(w.grad, [0.6e-8, 0.8e-8], rtol=1e-6)
    assert w.grad.dtype == dtype


def test_a_bound_beyond_float32_clips_nothing():
    w = with_grad([3e38], np.float32)
    optim.clip_grad_value(w, 1e100)
    assert w.grad == np.float32(3e38)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_gradient_that_is_not_finite_is_reported_and_left_as_it_is(bad):
    weights = [with_grad([5.0]), with_grad([bad, 7.0])]
    np.testing.assert_equal(optim.clip_grad_norm(weights, 1.0), bad)
    with pytest.raises(RuntimeError, match=f"norm is {bad}"):
        optim.clip_grad_norm(weights, 1.0, error_if_nonfinite=True)
    np.testing.assert_equal([w.grad for w in weights], [[5.0], [bad, 7.0]])


@pytest.mark.parametrize(
    "form",
    [
        lambda w: w,
        lambda w: w.param,
        lambda w: iter([w]),
        lambda w: {"w": w},
        lambda w: [("w", w)],
        lambda w: optim.SGD([w], 0.1),
        lambda w: [w, w, w.param, mg.Param(w.data, w.grad)],
        lambda w: [w, with_grad(np.zeros((0, 2)))],
    ],
)
def test_every_form_of_parameters_counts_each_gradient_once(form):
    w = with_grad([30.0, -40.0])
    assert optim.clip_grad_norm(form(w), 5.0) == 50
    optim.clip_grad_value(form(w), 3.5)
    np.testing.assert_allclose(w.grad, [3, -3.5])


def test_a_strided_param_is_clipped_in_the_callers_memory():
    memory = np.full((2, 4), 3.0)
    param = mg.Param(np.zeros((2, 2)), memory[:, ::2].T)
    assert optim.clip_grad_norm([param], 4.0) == 6
    np.testing.assert_allclose(memory, [[2, 3, 2, 3]] * 2, rtol=1e-6)
    optim.clip_grad_value([param], 1.0)
    np.testing.assert_array_equal(memory, [[1, 3, 1, 3]] * 2)


def test_frozen_tensors_neither_count_nor_change():
    w, frozen = with_grad([3.0]), with_grad([100.0])
    frozen.requires_grad = False
    assert optim.clip_grad_norm([w, frozen], 1.0) == 3
    assert optim.clip_grad_norm([frozen], 1.0) == 0
    optim.clip_grad_value([w, frozen], 0.5)
    assert (w.grad, frozen.grad) == (0.5, 100)


@pytest.mark.parametrize("devices", [("cuda", "cuda"), ("cpu", "cuda"), ("cuda", "cpu")])
def test_gradients_are_clipped_on_their_own_device(standin, devices):
    a, b = with_grad([30.0], np.float32, devices[0]), with_grad(-40.0, np.float64, devices[1])
    assert optim.clip_grad_norm([a, b], 5.0) == 50
    assert standin.host_copies == {("cuda", "cuda"): 1, ("cpu", "cuda"): 2}.get(devices, 3)
    with standin.no_host_copies():
        optim.clip_grad_value([a, b], 3.5)
    assert [a.grad.item(), b.grad.item()] == pytest.approx([3, -3.5])


@pytest.mark.parametrize("clip", CLIPS)
def test_nothing_to_clip_is_an_error(clip):
    generator = (w for w in [with_grad([1.0])])
    clip(generator, 1.0)
    for empty in (generator, [], {}, {}.values(), set()):
        with pytest.raises(ValueError, match=r"no gradients to clip.*used up"):
            clip(empty, 1.0)


@pytest.mark.parametrize("clip", CLIPS)
def test_bad_input_is_named_and_nothing_is_clipped(clip):
    w = with_grad([9.0])
    for parameters, bound, message in [
        ([w], -1, "must be a number.*-1"),
        ([w], math.nan, "must be a number.*nan"),
        ([w], "1", "must be a number.*'1'"),
        ([w, w * 2], 1, "computed tensor"),
        ([w, w.grad], 1, "ndarray"),
        (mg.nn.Linear(1, 1), 1, r"model.parameters\(\)"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            clip(parameters, bound)
    assert w.grad == 9


@pytest.mark.parametrize("p", [0, -2, math.nan])
def test_a_norm_type_that_is_no_norm_is_refused(p):
    with pytest.raises(ValueError, match="norm_type"):
        optim.clip_grad_norm(with_grad([1.0]), 1.0, p)
