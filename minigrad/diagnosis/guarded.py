"""Explain the NaN in a step that has errors of its own: `backward_step`, or the trust region's.

Such a step expects a NaN now and then. A search backs away from one, and `log_and_continue` skips
the batch. So a finding is held back until the step either gives up or goes ahead regardless.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from minigrad.autograd.graph import last_write
from minigrad.optim import ConjugateGradient, NaNConstraint, NaNLoss
from minigrad.optim.base import BaseOptimizer
from minigrad.param import tick


@dataclass
class HeldBack:
    opt: BaseOptimizer
    began: int = field(default_factory=tick)
    made: str | None = None  # the first NaN or infinity that an op made
    passed_on: str | None = None  # the first NaN from elsewhere to reach a single number

    def is_searching(self) -> bool:
        """Tell whether the weights stand at a trial point."""
        if not isinstance(self.opt, ConjugateGradient):
            return False
        return any(last_write(w) > self.began for w in self.opt.values())

    def raise_explained(self, error: NaNLoss | NaNConstraint) -> None:
        """Raise an error of the same kind that tells the cause, if that is known."""
        if cause := self.made or self.passed_on:
            kind = ExplainedNaNLoss if isinstance(error, NaNLoss) else ExplainedNaNConstraint
            raise kind(cause) from None


class ExplainedNaNLoss(NaNLoss, FloatingPointError):
    def __str__(self) -> str:
        return f"the loss is NaN, so no step was taken. {self.args[0]}"


class ExplainedNaNConstraint(NaNConstraint, FloatingPointError):
    def __str__(self) -> str:
        return f"the distance is NaN, so no step was taken. {self.args[0]}"
