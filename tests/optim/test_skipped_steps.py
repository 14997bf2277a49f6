"""A step that fails leaves the model's buffers as they were before the batch."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim

X = np.random.default_rng(0).normal(size=(6, 2))
BAD = np.where(X > 1, np.nan, X)


class Tracker(nn.Module):
    """Updates its buffers in each way that a student might."""

    def __init__(self):
        self.linear, self.norm = nn.Linear(2, 2), nn.BatchNorm1d(2)
        for name in ("rebound", "assigned", "added", "indexed"):
            self.register_buffer(name, np.zeros(2))
        self.register_buffer("first", None)

    def forward(self, x):
        y = self.linear(x)
        mean = y.data.mean(axis=0)
        self.rebound = 0.5 * self.rebound + y.mean(axis=0)
        self.assigned.data = self.assigned.numpy() + 1
        self.added.data += mean
        self.indexed.data[0] = mean[0]
        self.first = mean if self.first is None else self.first
        return self.norm(y) + y


def first_order(model, x, **options):
    opt = optim.SGD(model.parameters(), lr=0.1)
    opt.backward_step(lambda: model(x).square().mean(), **options)


def trust_region(model, x, **options):
    old = [(p, p.detach()) for p in model.parameters()]
    optim.ConjugateGradient(model.parameters()).trust_region_backward_step(
        lambda: (model(x).square().mean(), sum((p - q).square().sum() for p, q in old)),
        0.01,
        **options,
    )


@pytest.mark.parametrize("good_steps", [0, 1])
@pytest.mark.parametrize("step", [first_order, trust_region])
def test_a_nan_batch_or_any_other_error_leaves_no_trace(step, good_steps):
    model = Tracker()
    for _ in range(good_steps):
        step(model, X)
        assert model.rebound.data.all() and model.added.data.all()
    before, buffers = model.state_dict(), model.buffers()
    with optim.log_and_continue():
        step(model, BAD)
    with pytest.raises(KeyError):
        step(model, X, logger=lambda figures: figures["absent"])
    np.testing.assert_equal(model.state_dict(), before)
    assert list(map(id, model.buffers())) == list(map(id, buffers))


def test_a_rejected_trial_leaves_no_trace_in_a_step_that_succeeds():
    norm, w = nn.BatchNorm1d(1), mg.Tensor(1.0, requires_grad=True)

    def loss_and_distance():
        norm(np.array([[0.0], [1.0]]) * (np.nan if w.item() < 0.1 else 1))
        return w * (np.nan if w.item() < 0.1 else 1), (w - 1) ** 2

    optim.ConjugateGradient([w]).trust_region_backward_step(loss_and_distance, 1.0)
    assert norm.num_batches_tracked.item() == 2  # at the start, and in the accepted trial
    assert norm.running_mean.item() == pytest.approx(0.095)


def test_a_layer_that_the_failed_batch_built_keeps_its_weights():
    model, w = nn.Sequential(), mg.Tensor(1.0, requires_grad=True)
    with optim.log_and_continue():
        optim.SGD([w], lr=0.1).backward_step(lambda: model.append(nn.Linear(2, 2))(BAD).sum())
    assert model[0].weight.data.all()
