"""`from_config` rebuilds optimizers and penalties with the constructors that students write."""

import pytest

import minigrad as mg
from minigrad import optim


class NoOptions(optim.SGD):
    def __init__(self, params, lr):
        super().__init__(params, lr, momentum=0.5)


class FixesMomentum(optim.SGD):
    def __init__(self, params, **options):
        super().__init__(params, momentum=0.5, **options)


class FixesTheRate(optim.SGD):
    def __init__(self, params, **options):
        super().__init__(params, 0.1, **options)


class FixedRidge(optim.L2):
    def __init__(self):
        super().__init__(1.0)


@pytest.mark.parametrize(
    "build",
    [lambda w: NoOptions(w, 0.1), lambda w: FixesMomentum(w, lr=0.1), FixesTheRate],
)
def test_every_hyperparameter_comes_back(build):
    w = mg.Tensor(1.0, requires_grad=True)
    opt = build([w])
    opt.lr, opt.momentum, opt.weight_decay, opt.penalty = 0.5, 0.25, 0.5, FixedRidge()
    opt.penalty.strength = 0.25
    twin = optim.from_config(opt.config, iter([w]))
    assert type(twin) is type(opt) and twin.config == opt.config
    twin.step()
    assert w.item() == 1 - 0.5 * (0.5 + 2 * 0.25)


def test_an_argument_that_is_no_hyperparameter_is_named():
    class Renamed(optim.SGD):
        def __init__(self, params, learning_rate):
            super().__init__(params, learning_rate)

    with pytest.raises(TypeError, match=r"learning_rate.*Hyperparameter of the same name"):
        optim.from_config(Renamed({}, 0.1).config, {})
