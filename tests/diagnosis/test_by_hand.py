"""Gradient descent without an optimizer."""

import pytest

from minigrad import nn
from tests.diagnosis.programs import (
    LABELS,
    X,
    assert_silent,
    assert_warns_once,
    loss_of,
    regression,
)


@pytest.mark.parametrize("steps", [2, 5])
@pytest.mark.parametrize("in_place", [False, True])
def test_descent_that_never_zeroes_is_reported(steps, in_place):
    def program(zero=lambda w: None):
        w, _ = regression()
        for _ in range(steps):
            loss_of(w).backward()
            change = 0.01 * w.grad  # here
            if in_place:
                w.data[...] -= change
            else:
                w.data -= change
            zero(w)

    assert_warns_once(program, "not zeroed", "'w' (3,)", "w.grad = 0")
    assert_silent(lambda: program(lambda w: w.grad.fill(0)))
    assert_silent(lambda: program(lambda w: setattr(w, "grad", 0.9 * w.grad)))  # momentum


def test_model_that_is_zeroed_once_an_epoch_is_reported():
    def program(batches=2):
        model = nn.MLP(3, 4, 2)
        for _ in range(3):
            model.zero_grad()
            for _ in range(batches):
                nn.cross_entropy(model(X), LABELS).backward()
                for p in model.parameters():
                    p.data -= 0.1 * p.grad  # here

    assert_warns_once(program, "not zeroed", "'0.weight' (4, 3)")
    assert_silent(lambda: program(batches=1))


def test_accumulation_by_hand_is_silent_even_if_the_gradient_is_printed():
    def program():
        w, _ = regression()
        for i in range(9):
            loss_of(w, slice(i % 3, None)).backward()
            str(w.grad)
            if i % 3 == 2:
                w.data -= 0.01 * w.grad
                w.grad = 0

    assert_silent(program)


def test_two_players_that_take_turns_are_silent():
    def program():
        players = regression()[0], regression()[0]
        for w in 3 * players:
            w.grad = 0
            loss_of(players[0] * players[1]).backward()
            w.data -= 0.01 * w.grad

    assert_silent(program)


def test_gradients_averaged_over_noisy_weights_are_silent():
    def program():
        w, opt = regression()
        for _ in range(4):
            w.data += 0.01
            loss_of(w).backward()
        opt.step()

    assert_silent(program)
