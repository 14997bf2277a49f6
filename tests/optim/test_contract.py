import numpy as np
import pytest

from minigrad import optim
from tests.optim import contract

both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])

#: Between them these have every penalty, the mask, a peak, and SGD, RMSProp and Adam.
SAMPLE = [contract.CASES[i] for i in (-14, -9, -4)]


@both_types
@pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=[] if c in SAMPLE else pytest.mark.exhaustive) for c in contract.CASES],
    ids=str,
)
def test_kernels_follow_the_equations(case, dtype, path):
    contract.check(case, dtype)


@both_types
@pytest.mark.parametrize("case", list(filter(contract.pytorch_has, contract.CASES)), ids=str)
def test_kernels_agree_with_pytorch(case, dtype, path, torch):
    weights, gradients = contract.problem(dtype)
    expected = contract.by_pytorch(torch, case, weights, gradients)
    contract.assert_agree(contract.by_minigrad(case, weights, gradients), expected, dtype)


@pytest.mark.parametrize("case", contract.EVERY_COMBINATION, ids=str)
def test_every_rule_penalty_and_mask_combine_as_plain_python(case):
    contract.check(case, np.float64, jit=False)


@pytest.mark.parametrize("kind", ["RMSPropWithMomentum", "RMSPropCenteredWithMomentum"])
def test_rmsprop_with_momentum_has_rmsprops_other_defaults(kind):
    contract.check(contract.Case(kind, {"momentum": 0.9}), np.float64, jit=False)


def test_the_contract_covers_every_public_optimizer_and_penalty():
    public = [getattr(optim, name) for name in optim.__all__]
    bases = (optim.Optimizer, optim.Penalty)
    names = {c.__name__ for c in public if isinstance(c, type) and issubclass(c, bases)}
    covered = {c.kind for c in contract.CASES} | {c.penalty[0] for c in contract.CASES if c.penalty}
    assert names - {"Optimizer", "Penalty"} == covered
