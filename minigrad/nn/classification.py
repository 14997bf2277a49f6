"""Losses for choosing one class among several: cross-entropy and its second half, NLL."""

from __future__ import annotations

import numpy as np

from minigrad import devices
from minigrad.arguments import real
from minigrad.autograd.op import Value, op
from minigrad.autograd.reductions import log_softmax
from minigrad.devices import Array
from minigrad.nn.inputs import array_of, floats, indices, like
from minigrad.nn.losses import alongside, reduce, require_probabilities, times


def cross_entropy(
    input: Value,
    target: Value,
    weight: Value = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Value:
    """Return -ln softmax(input)[label]: how surprised the model is by the right class.

    Parameters
    ----------
    input : shape (N, C), (C,) or (N, C, ...)
        Raw scores, or logits, for C classes. Do not apply a softmax first. A score of ``-inf``
        rules a class out.
    target
        Labels from 0 to C - 1, in the shape of `input` without its class axis. Or class
        probabilities p in the shape of `input`, for the loss -Σ p·ln softmax(input).
    weight : shape (C,), optional
        A factor for each class. With labels, the mean divides by the sum of their weights.
    ignore_index : int, optional
        A label that marks the samples to leave out, such as padding.
    reduction : {"mean", "sum", "none"}
    label_smoothing : float
        The share of each target's probability to spread evenly over all classes.

    Examples
    --------
    >>> logits = mg.Tensor([[1000.0, 0.0, -np.inf]], requires_grad=True)
    >>> loss = nn.cross_entropy(logits, [1])
    >>> loss.backward()
    >>> loss.item(), logits.grad
    (1000.0, array([[ 1., -1.,  0.]]))
    """
    input = floats(input)
    shape = input.shape
    axis = _class_axis("cross_entropy", shape)
    log_probs = log_softmax(input, axis=axis)
    if label_smoothing != 0:
        label_smoothing = real("cross_entropy's label_smoothing", label_smoothing, 0, 1)
    labels = array_of(target)
    if labels.shape != shape:
        return _of_labels(
            "cross_entropy", log_probs, labels, weight, ignore_index, reduction, label_smoothing
        )
    if ignore_index is not None:
        raise ValueError("cross_entropy's ignore_index needs labels, not class probabilities")
    p = alongside(target, input)
    _require_distributions(array_of(p), axis)
    p = (1 - label_smoothing) * p + label_smoothing / shape[axis]
    p = p * _class_weights("cross_entropy", weight, log_probs)
    return reduce(-times(p, log_probs).sum(axis=axis), reduction)


def nll_loss(
    input: Value,
    target: Value,
    weight: Value = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Value:
    """Return -input[label], the negative log-likelihood, where `input` holds log-probabilities.

    `target` holds labels. The other arguments are those of `cross_entropy`.

    Examples
    --------
    >>> nn.nll_loss(mg.Tensor([[-0.1, -2.4], [-1.6, -0.2]]), [1, 0])
    Tensor(2.)
    """
    labels = array_of(target)
    return _of_labels("nll_loss", floats(input), labels, weight, ignore_index, reduction, 0.0)


def _nll_vjp(g: Value, out: Value, log_probs: Value, picks: Array, count: int) -> Value:
    slopes = np.zeros_like(picks, dtype=g.dtype, shape=log_probs.size)
    slopes[picks] = -1 / count
    return g * slopes.reshape(log_probs.shape)


@op(_nll_vjp)
def _nll(log_probs: Value, picks: Array, count: int) -> Value:
    """Return -Σ log_probs[picks] / count, where `picks` are distinct places in the flat array."""
    return log_probs.take(picks).sum() / -count


def _of_labels(
    name: str,
    log_probs: Value,
    labels: Array,
    weight: Value,
    ignore_index: int | None,
    reduction: str,
    smoothing: float,
) -> Value:
    shape, labels = log_probs.shape, devices.to_host(labels)
    axis = _class_axis(name, shape)
    if labels.shape != shape[:axis] + shape[axis + 1 :]:
        raise ValueError(
            f"{name} got an input of shape {shape} and labels of shape {labels.shape}. With the "
            f"classes along axis {axis}, the labels need shape {shape[:axis] + shape[axis + 1 :]}."
        )
    plain = weight is None and ignore_index is None and not smoothing
    if plain and reduction == "mean" and len(shape) == 2 and shape[0]:  # the everyday case
        picks = devices.beside(_flat_places(name, labels, shape), array_of(log_probs))
        return _nll(log_probs, picks=picks, count=shape[0])

    # In general a label stands for class probabilities: 1 for its class and 0 for the others.
    classes, labels = shape[axis], np.expand_dims(labels, axis)
    kept = labels != ignore_index
    labels = indices(np.where(kept, labels, np.zeros_like(labels)), classes, name, "label")
    one_hot = kept & (labels == np.arange(classes).reshape(_along_classes(shape)))
    p = like((1 - smoothing) * one_hot + smoothing / classes * kept, log_probs)
    weights = _class_weights(name, weight, log_probs)
    count = (like(one_hot, log_probs) * weights).sum()
    return reduce(-times(p * weights, log_probs).sum(axis=axis), reduction, count)


def _flat_places(name: str, labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Find each row's label in the flattened input. NumPy checks the range on the way."""
    rows = np.arange(shape[0])
    try:
        return np.ravel_multi_index((rows, labels), shape)
    except (TypeError, ValueError):  # whole floats, or a bad label that `indices` will name
        pass
    return rows * shape[1] + indices(labels, shape[1], name, "label")


def _class_axis(name: str, shape: tuple[int, ...]) -> int:
    axis = 1 if len(shape) > 1 else 0
    if not shape or not shape[axis]:
        raise ValueError(f"{name} needs an input of shape (batch, classes), not {shape}")
    return axis


def _along_classes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape in which one number for each class broadcasts against `shape`."""
    return (-1, *[1] * (len(shape) - 2))


def _class_weights(name: str, weight: Value, log_probs: Value) -> Value:
    if weight is None:
        return 1
    weight, shape = alongside(weight, log_probs), log_probs.shape
    if weight.shape != (shape[_class_axis(name, shape)],):
        raise ValueError(
            f"{name} got an input of shape {shape} and a weight of shape {weight.shape}, "
            "but needs one weight for each class"
        )
    return weight.reshape(_along_classes(shape))


def _require_distributions(p: Array, axis: int) -> None:
    hint = f". A target of the input's shape, {p.shape}, is read as class probabilities."
    require_probabilities("cross_entropy", "target", p, hint)
    totals = devices.to_host(p.sum(axis=axis))
    wrong = np.abs(totals - 1) > 0.02  # room for probabilities that were rounded
    if wrong.any():
        raise ValueError(
            f"cross_entropy's target must sum to 1 along axis {axis}, but one sum is "
            f"{totals[wrong][0]:.6g}{hint} For yes-or-no targets, use "
            "binary_cross_entropy_with_logits."
        )
