import copy

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn


def test_hooks_see_and_replace_outputs_as_in_pytorch(torch):
    def run(nn, x):
        seen, model = [], nn.Sequential(nn.Identity(), nn.ReLU())
        model[1].register_forward_hook(lambda m, inputs, out: seen.append(inputs[0].sum().item()))
        doubling = model[1].register_forward_hook(lambda m, inputs, out: 2 * out)
        model[1].register_forward_hook(lambda m, inputs, out: out + 1)
        first = model(x).sum()
        first.backward()
        doubling.remove()
        doubling.remove()
        return first.item(), model(x).sum().item(), seen, x.grad.tolist()

    ours, theirs = mg.Tensor([-1.0, 3.0], True), torch.tensor([-1.0, 3.0], requires_grad=True)
    assert run(nn, ours) == run(torch.nn, theirs)


def test_a_hook_belongs_to_one_module_and_may_remove_itself():
    first, second, calls = nn.ReLU(), nn.ReLU(), []

    def once(module, inputs, out):
        calls.append(module)
        handle.remove()

    handle = first.register_forward_hook(once)
    for layer in (second, first, first):
        layer(np.ones(1))
    assert calls == [first]


def test_a_hook_is_no_part_of_the_model_and_a_copy_has_its_own():
    model, calls = nn.Linear(1, 1), []
    with model.register_forward_hook(nn.Linear(1, 1)):
        assert list(model.state_dict()) == ["weight", "bias"]
    with model.register_forward_hook(lambda module, inputs, out: calls.append(module)):
        twin = copy.deepcopy(model)
    model([1.0]), twin([1.0])
    assert calls == [twin]


def test_a_hook_must_be_a_function():
    with pytest.raises(TypeError, match=r"\(module, inputs, output\)"):
        nn.ReLU().register_forward_hook(None)
