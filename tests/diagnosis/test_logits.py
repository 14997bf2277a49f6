import contextlib

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.diagnosis.programs import LABELS, X, assert_silent, assert_warns_once, leaf


@pytest.mark.parametrize("squash", [mg.softmax, mg.sigmoid])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, mg.no_grad])
def test_probabilities_into_cross_entropy_are_reported_once(squash, mode):
    def program(squash=squash):
        model = nn.MLP(3, 4, 2)
        for _ in range(3):
            with mode():
                scores = squash(model(X)).reshape(8, 2)
                nn.cross_entropy(scores, LABELS)  # here

    assert_warns_once(program, "cross_entropy", "probabilities", squash.__name__)
    for twin in (lambda x: x, mg.log_softmax, mg.relu, lambda x: mg.log(mg.softmax(x))):
        assert_silent(lambda twin=twin: program(twin))


def test_hand_written_softmax_is_known_by_its_values():
    def program():
        e = mg.exp(leaf(X))
        nn.cross_entropy(e / e.sum(axis=1, keepdims=True), LABELS)  # here

    assert_warns_once(program, "probabilities", "sums to 1")


@pytest.mark.parametrize(
    "logits", [np.eye(2), np.full((2, 2), 0.5), np.zeros((2, 2)), [[0.2, 0.8], [0.3, 0.6]]]
)
def test_logits_that_only_resemble_probabilities_are_silent(logits):
    assert_silent(lambda: nn.cross_entropy(leaf(logits), [0, 1]))


def test_sigmoid_into_the_loss_with_logits_is_reported():
    def program(squash=mg.sigmoid):
        scores = squash(nn.Linear(3, 1)(X))[:, 0]
        nn.binary_cross_entropy_with_logits(scores, LABELS)  # here

    assert_warns_once(program, "probabilities", "sigmoid")
    assert_silent(lambda: program(lambda x: x.clip(0, 1)))


def test_probabilities_as_targets_are_silent():
    def program():
        student, teacher = leaf(X), mg.Tensor(2 * X)
        nn.cross_entropy(student, mg.softmax(teacher))
        nn.binary_cross_entropy_with_logits(student, mg.sigmoid(teacher))

    assert_silent(program)


def test_softmax_twice_in_a_hand_written_loss_is_reported():
    def program():
        p = mg.softmax(leaf(X))
        mg.log_softmax(p)[np.arange(8), LABELS].mean()  # here

    assert_warns_once(program, "log_softmax", "probabilities")


def test_attention_over_gates_is_silent():
    assert_silent(lambda: mg.softmax(mg.softmax(mg.sigmoid(leaf(X))) @ X.T))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_nll_loss_wants_log_probabilities(reduction):
    def program(squash=mg.softmax):
        nn.nll_loss(squash(leaf(X)), LABELS, reduction=reduction)  # here

    assert_warns_once(program, "log-probabilities", "log_softmax")
    assert_silent(lambda: program(mg.log_softmax))


def test_softmax_layer_at_the_end_of_a_model_is_reported():
    def program():
        model = nn.Sequential(nn.Linear(3, 2), nn.Softmax(-1))
        nn.cross_entropy(model(X), LABELS)  # here

    assert_warns_once(program, "they come from softmax")


TARGETS = {nn.nll_loss: LABELS, nn.kl_div: np.full((8, 3), 1 / 3)}
WRONG = {
    "logits": (lambda z: z, "raw logits"),
    "small logits": (lambda z: z / 1000, "raw logits"),
    "softmax": (mg.softmax, "they come from softmax"),
    "softmax by hand": (lambda z: z.exp() / z.exp().sum(axis=1, keepdims=True), "sums to 1"),
}


@pytest.mark.parametrize("loss", TARGETS)
@pytest.mark.parametrize(("f", "words"), WRONG.values(), ids=WRONG)
def test_other_scores_in_place_of_log_probabilities_are_reported(loss, f, words):
    def program():
        loss(f(leaf(X)), TARGETS[loss])  # here

    assert_warns_once(program, f"{loss.__name__} takes log-probabilities", words)


@pytest.mark.parametrize("loss", TARGETS)
@pytest.mark.parametrize(
    "f",
    [
        mg.log_softmax,
        lambda z: mg.log(mg.softmax(100 * z) + 1e-3),
        lambda z: mg.log(mg.sigmoid(100 * z) + 1e-8),
        lambda z: z - mg.logsumexp(z, axis=1, keepdims=True),
    ],
)
def test_log_probabilities_from_any_formula_are_silent(loss, f):
    assert_silent(lambda: loss(f(leaf(X)), TARGETS[loss]))
