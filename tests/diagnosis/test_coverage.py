import copy

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from tests.diagnosis.programs import (
    LABELS,
    X,
    assert_silent,
    assert_warns_once,
    classifier,
    descend,
    leaf,
    loss_of,
    regression,
    warnings_of,
)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.heads = nn.Linear(3, 4), [nn.Linear(4, 2), nn.Linear(4, 2)]

    def forward(self, x, head=0):
        return self.heads[head](mg.tanh(self.body(x)))


@pytest.mark.parametrize("steps", [1, 5])
def test_layer_that_forward_never_uses_is_reported(steps):
    def program():
        model = TwoHeads()
        opt = optim.Adam(model.parameters())
        with mg.explain():
            for _ in range(steps):
                opt.zero_grad()
                nn.cross_entropy(model(X), LABELS).backward()
                opt.step()  # here

    assert_warns_once(program, "never reached 'heads.1.weight' (2, 4) and 'heads.1.b", watch=False)


def test_parameter_cut_off_by_detach_is_reported_even_after_an_interrupt():
    def program():
        w, b = leaf([0.0, 0.0, 0.0]), leaf(0.0, "b")
        opt = optim.SGD([w, b], lr=0.01)
        with pytest.raises(KeyboardInterrupt), mg.explain():
            loss_of(w + b.detach()).backward()
            opt.step()  # here
            raise KeyboardInterrupt

    assert_warns_once(program, "never reached 'b'", watch=False)


def test_head_that_is_first_used_late_is_silent():
    def program():
        model = TwoHeads()
        opt = optim.Adam(model.parameters())
        for i in range(50):
            descend(opt, nn.cross_entropy(model(X, head=i // 49), LABELS))

    assert_silent(program)


def test_block_inside_the_loop_waits_until_each_head_could_be_used():
    def program(heads=1):
        model = TwoHeads()
        opt = optim.Adam(model.parameters())
        for i in range(30):
            with mg.explain():
                opt.zero_grad()
                nn.cross_entropy(model(X, head=i % heads), LABELS).backward()
                opt.step()  # here

    assert_warns_once(program, "never reached", watch=False)
    assert_silent(lambda: program(heads=2), watch=False)


@pytest.mark.parametrize("when", [0, 1])
@pytest.mark.parametrize("held", [lambda m: m, lambda m: m[-1]])
def test_layer_left_out_and_frozen_is_silent(when, held):
    def program():
        model = nn.MLP(3, 4, 2)
        opt = optim.Adam(held(model).parameters())
        for i in range(3):
            for p in model[0].parameters():
                p.requires_grad = i < when
            descend(opt, nn.cross_entropy(model(X), LABELS))

    assert_silent(program)


def test_layer_that_no_optimizer_holds_is_reported():
    def program():
        model = nn.MLP(3, 4, 2)
        opt = optim.Adam(model[-1].parameters())
        for _ in range(3):
            model.zero_grad()
            nn.cross_entropy(model(X), LABELS).backward()  # here
            opt.step()

    assert_warns_once(program, "No optimizer holds '0.weight' (4, 3) and '0.bias' (4,)")


@pytest.mark.parametrize("steps", [1, 4])
def test_bare_tensor_that_no_optimizer_holds_is_reported(steps):
    def program():
        (w, opt), b = regression(), leaf(0.0, "b")
        for _ in range(steps):
            opt.zero_grad()
            loss_of(w + b).backward()  # here
            opt.step()

    assert_warns_once(program, "No optimizer holds 'b'")


def test_optimizer_left_over_from_an_earlier_model_gets_both_warnings():
    def program():
        _, opt = classifier()
        model = nn.MLP(3, 5, 2)
        descend(opt, nn.cross_entropy(model(X), LABELS))

    unreached, unheld = (str(w.message) for w in warnings_of(program))
    assert "build the optimizer again" in unreached
    assert "No optimizer holds '0.weight'" in unheld


@pytest.mark.parametrize("holder", [optim.Adam, optim.ConjugateGradient])
def test_optimizer_that_takes_no_step_in_the_block_still_holds(holder):
    (w, opt), b = regression(), leaf(0.0)
    idle = holder([b])
    assert_silent(lambda: descend(opt, loss_of(w + b)))
    del idle


def test_parameter_updated_by_hand_is_silent():
    def program():
        model = nn.MLP(3, 4, 2)
        opt = optim.Adam(model[-1].parameters())
        for _ in range(3):
            model.zero_grad()
            nn.cross_entropy(model(X), LABELS).backward()
            opt.step()
            for p in model[0].parameters():
                p.data[...] -= 0.1 * p.grad

    assert_silent(program)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("use", ["given to a model", "differentiated for", "gradient read"])
def test_input_that_requires_grad_is_no_parameter(use, steps):
    def program():
        x, layer = leaf(X), nn.Linear(3, 1, dtype=np.float64)
        opt = optim.Adam(layer.parameters())
        for _ in range(steps):
            loss = layer(x if use == "given to a model" else x * x).sum()
            if use == "differentiated for":
                loss += (mg.grad(loss, [x], create_graph=True)[0] ** 2).sum()
            descend(opt, loss)
            if use == "gradient read":
                assert x.grad.any()

    assert_silent(program)


def test_fresh_leaf_at_each_step_is_no_parameter():
    def program():
        w, opt = regression()
        noises = [leaf(0.1) for _ in range(3)]
        for noise in noises:
            descend(opt, loss_of(w + noise))

    assert_silent(program)


def test_idle_optimizer_that_dies_with_its_function_still_held():
    def program():
        (w, opt), (v, _) = regression(), regression()
        for _ in range(3):
            descend(opt, loss_of(w + v))

    assert_silent(program)


@pytest.mark.parametrize(
    ("zero", "batches"), [(True, [0, 1]), (False, [0, 0]), (False, [0, 1, 2, 3] * 5)]
)
def test_forgotten_step_is_reported(zero, batches):
    def program():
        model, opt = classifier()
        for i in batches:
            if zero:
                opt.zero_grad()
            nn.cross_entropy(model(X[i::4]), LABELS[i::4]).backward()  # here

    assert_warns_once(program, "step() was never called", "'0.weight' (5, 3)")


def test_forgotten_step_is_reported_once_by_a_block_inside_the_loop():
    def program():
        w, opt = regression()
        for _ in range(5):
            with mg.explain():
                opt.zero_grad()
                loss_of(w).backward()  # here

    assert_warns_once(program, "never called", watch=False)


def test_second_optimizer_that_is_zeroed_but_never_stepped_is_reported():
    def program():
        (w, opt), b = regression(), leaf(0.0, "b")
        forgotten = optim.SGD([b], lr=0.1)
        for _ in range(3):
            forgotten.zero_grad()
            opt.zero_grad()
            loss_of(w + b).backward()  # here
            opt.step()

    assert_warns_once(program, "never called for 'b'")


def test_accumulation_whose_step_comes_after_the_block_is_silent():
    w, opt = regression()
    for _ in range(3):
        opt.zero_grad()
        assert_silent(lambda: [loss_of(w, slice(i, i + 1)).backward() for i in range(8)])
        opt.step()


def test_long_accumulation_with_a_block_for_each_part_is_silent():
    w, opt = regression()

    def part(i):
        with mg.explain():
            loss_of(w).backward()
            if i % 32 == 31:
                opt.step()
                opt.zero_grad()

    assert_silent(lambda: list(map(part, range(64))), watch=False)


@pytest.mark.parametrize("of_input", [False, True])
def test_gradients_that_are_only_measured_need_no_step(of_input):
    def program():
        (model, opt), x = classifier(), leaf(X)
        for _ in range(25):
            opt.zero_grad()
            nn.cross_entropy(model(x), LABELS).backward()
            assert (x if of_input else model[0].weight).grad.any()

    assert_silent(program)


@pytest.mark.parametrize("in_module", [False, True])
def test_held_tensor_that_lacks_requires_grad_is_reported(in_module):
    def program(prepare=lambda model: None):
        model = nn.Linear(3, 1)
        model.scale = mg.Tensor(2.0)
        prepare(model)
        opt = optim.Adam(model.parameters() if in_module else dict(model.named_parameters()))
        for _ in range(3):
            opt.zero_grad()
            ((model if in_module else model.forward)(X) * model.scale).sum().backward()
            opt.step()  # here

    assert_warns_once(program, "cannot train 'scale' ()", "requires_grad=True")
    for value in (True, False):
        assert_silent(lambda v=value: program(lambda m: setattr(m.scale, "requires_grad", v)))
    assert_silent(lambda: program(lambda m: m.register_buffer("scale", m.scale)))


def test_copy_of_a_layer_that_was_frozen_before_the_block_is_silent():
    model = nn.MLP(3, 4, 2)
    model[0].requires_grad_(False)
    model = copy.deepcopy(model)
    opt = optim.Adam(model.parameters())
    assert_silent(lambda: descend(opt, nn.cross_entropy(model(X), LABELS)))


def test_later_block_does_not_repeat_a_warning_about_a_tensor_that_it_never_uses():
    (w, opt), b = regression(), leaf(0.0)
    with pytest.warns(mg.diagnosis.ExplainWarning, match="No optimizer"), mg.explain():
        descend(opt, loss_of(w + b))
    assert_silent(lambda: descend(opt, loss_of(w)))
