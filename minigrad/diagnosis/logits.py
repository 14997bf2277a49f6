"""Notice probabilities passed where logits belong, which squashes them a second time."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.autograd.op import Op, Value, array_of
from minigrad.autograd.reductions import log_softmax, softmax
from minigrad.autograd.tensor import Tensor
from minigrad.diagnosis.origins import SQUASHINGS, Origins
from minigrad.diagnosis.places import Place
from minigrad.diagnosis.report import Reporter

#: What each loss takes, and what to do about being given probabilities.
_LOGITS = "logits", "Pass the last layer's raw output, with no softmax or sigmoid after it."
_WANTED = {
    "cross_entropy": _LOGITS,
    "binary_cross_entropy_with_logits": _LOGITS,
    "nll_loss": ("log-probabilities", "Use log_softmax, or cross_entropy on raw scores."),
}


def check_loss(name: str, x: Value, place: Place, origins: Origins, reporter: Reporter) -> None:
    """Look at the input `x` of the loss function called `name`."""
    if name not in _WANTED or not isinstance(x, Tensor):
        return
    if origin := next((kind for kind in SQUASHINGS if origins.came_from(kind, x)), None):
        _warn(name, f"they come from {origin}", place, reporter)
    elif name == "cross_entropy" and _sums_to_one(x, min(x.ndim - 1, 1)) and not _is_typed_in(x):
        _warn(name, "each row sums to 1", place, reporter)


def check_op(
    op: Op,
    inputs: tuple[Value, ...],
    static: dict[str, Any],
    place: Place,
    origins: Origins,
    reporter: Reporter,
) -> None:
    """Notice a softmax of a softmax, as in a loss that is written by hand."""
    if op not in (softmax, log_softmax) or place.loss:
        return
    if origins.came_from("softmax", inputs[0]) and _sums_to_one(inputs[0], static["axis"]):
        _warn(op.name, "they come from softmax", place, reporter)


def _warn(receiver: str, evidence: str, place: Place, reporter: Reporter) -> None:
    wanted, advice = _WANTED.get(receiver, _LOGITS)
    finding = f"{receiver} takes {wanted}, but was given probabilities: {evidence}."
    reporter.warn("probabilities", finding, place, advice)


def _sums_to_one(x: Tensor, axis: Any) -> bool:
    p = array_of(x)
    return bool(((p >= 0) & (p <= 1)).all() and (np.abs(p.sum(axis=axis) - 1) < 1e-5).all())


def _is_typed_in(x: Tensor) -> bool:
    """One-hot rows, or one value everywhere, are as likely to be logits that were typed in."""
    p = x.numpy()
    return bool(np.isin(p, (0, 1)).all() or (p == p.flat[0]).all())
