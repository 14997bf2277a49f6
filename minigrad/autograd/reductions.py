"""Ops that combine the entries along an axis. `axis` and `keepdims` mean what they do in NumPy."""

from __future__ import annotations

import builtins
import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.arguments import real_or_infinite
from minigrad.autograd.elementwise import astype, where
from minigrad.autograd.op import Value, as_array, as_floats, op
from minigrad.autograd.shapes import Axes, along, flatten


def _axes(x: Value, axis: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _count(x: Value, axis: Axes) -> int:
    """Count the entries of `x` that go into each entry of the result."""
    return x.size if axis is None else math.prod(x.shape[i] for i in _axes(x, axis))


def _kept(reduced: Value, x: Value, axis: Axes) -> Value:
    """Put the reduced axes back with length 1, so that the result lines up with `x`."""
    if reduced.ndim in (0, x.ndim):
        return reduced
    axes = _axes(x, axis)
    return reduced.reshape(tuple(1 if i in axes else n for i, n in enumerate(x.shape)))


@op(lambda g, out, x, axis, keepdims: np.broadcast_to(_kept(g, x, axis), x.shape))
def sum(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """Return the sum."""
    return as_array(x).sum(axis=axis, keepdims=keepdims)


def _mean_vjp(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    return np.broadcast_to(_kept(g, x, axis) / _count(x, axis), x.shape)


@op(_mean_vjp)
def mean(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """Return the average."""
    x = as_array(x)
    return x.sum(axis=axis, keepdims=keepdims) / _count(x, axis)


def var(x: Value, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    """Return the variance, Σ(x - mean)² / (n - ddof). PyTorch's default is ``ddof=1``."""
    x = as_array(x)
    deviation = x - mean(x, axis, keepdims=True)
    squares = sum(np.square(deviation), axis=axis, keepdims=keepdims)
    return squares / builtins.max(_count(x, axis) - float(ddof), 0)


def std(x: Value, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    """Return the standard deviation, √var. Where it is 0, so is its gradient."""
    return _root(var(x, axis, ddof=ddof, keepdims=keepdims), 2)


def norm(x: Value, ord: float = 2, axis: Axes = None, keepdims: bool = False) -> Value:
    """Return the vector norm (Σ abs(x)ᵒʳᵈ)^(1/ord). Where it is 0, so is its gradient.

    `ord` is at least 1, and may be ``np.inf``. A matrix counts as one long vector.
    """
    x, ord = as_floats(x), real_or_infinite("norm's ord", ord, 1)
    if ord == math.inf:
        return max(np.abs(x), axis=axis, keepdims=keepdims)
    powers = np.square(x) if ord == 2 else np.abs(x) ** ord
    return _root(sum(powers, axis=axis, keepdims=keepdims), ord)


def _root(x: Value, degree: float) -> Value:
    """Take a root, and step around its infinite slope at 0."""
    return where(x == 0, 0, where(x == 0, 1, x) ** (1 / degree))


def _extreme_vjp(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    winners = (x == _kept(out, x, axis)) | np.isnan(x)
    ties = astype(winners.sum(axis=axis, keepdims=True), dtype=g.dtype)
    return where(winners, _kept(g, x, axis) / ties, 0)


@op(_extreme_vjp)
def max(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """Return the largest entry. Ties share the gradient evenly."""
    return as_array(x).max(axis=axis, keepdims=keepdims)


@op(_extreme_vjp)
def min(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """Return the smallest entry. Ties share the gradient evenly."""
    return as_array(x).min(axis=axis, keepdims=keepdims)


def argmax(x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """Return the index of the largest entry, as a plain array: an index has no gradient."""
    return np.argmax(as_array(x), axis=axis, keepdims=keepdims)


def _cumsum_vjp(g: Value, out: Value, x: Value, axis: int) -> Value:
    backwards = along(axis, x.ndim, slice(None, None, -1))
    return _cumsum(g[backwards], axis=axis)[backwards]


@op(_cumsum_vjp)
def _cumsum(x: Value, axis: int) -> Value:
    return x.cumsum(axis=axis)


def cumsum(x: Value, axis: int | None = None) -> Value:
    """Return the running sum along `axis`, or along the flattened tensor."""
    if axis is None or as_array(x).ndim == 0:
        x = flatten(x)
    return _cumsum(x, axis=axis or 0)


# The softmax family. Taking the maximum off first changes no result, and keeps exp from overflowing


def _logsumexp_vjp(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    return _kept(g, x, axis) * softmax(x, axis=axis)


@op(_logsumexp_vjp)
def logsumexp(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """Return ln Σ eˣ, without overflow."""
    x = as_floats(x)
    peak = x.max(axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = np.exp(x - peak).sum(axis=axis, keepdims=keepdims)
    with np.errstate(divide="ignore"):  # ln 0 = -∞ is the right answer for a row of -∞
        return np.log(total) + peak.reshape(total.shape)


@op(lambda g, out, x, axis: out * (g - (g * out).sum(axis=axis, keepdims=True)))
def softmax(x: Value, axis: Axes = -1) -> Value:
    """Return eˣ / Σ eˣ: scores turned into probabilities along `axis`."""
    x = as_floats(x)
    weights = np.exp(x - x.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


@op(lambda g, out, x, axis: g - np.exp(out) * g.sum(axis=axis, keepdims=True))
def log_softmax(x: Value, axis: Axes = -1) -> Value:
    """Return x - ln Σ eˣ: the logarithm of `softmax`, accurate even where that rounds to 0."""
    x = as_floats(x)
    shifted = x - x.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
