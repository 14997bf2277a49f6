"""The nonlinear functions that are used between a network's layers."""

from __future__ import annotations

import math

import numpy as np

from minigrad.autograd.elementwise import where
from minigrad.autograd.machinery.shortcuts import zero_where
from minigrad.autograd.normal import normal_tail
from minigrad.autograd.op import op
from minigrad.autograd.values import Value, as_floats
from minigrad.support.arguments import real


@op(lambda g, out, x: zero_where(x <= 0, g))
def relu(x: Value) -> Value:
    """Return max(`x`, 0). Its slope at 0 is taken as 0."""
    return np.maximum(x, 0)


def leaky_relu(x: Value, negative_slope: float = 0.01) -> Value:
    """Return `x` where it is positive, and ``negative_slope * x`` elsewhere."""
    return _leaky_relu(x, real("leaky_relu's negative_slope", negative_slope))


@op(lambda g, out, x, slope: where(x > 0, g, slope * g), None)
def _leaky_relu(x: Value, slope: float) -> Value:
    return np.where(x > 0, x, x * slope)


@op(lambda g, out, x: g * out * (1 - out))
def sigmoid(x: Value) -> Value:
    """Return 1 / (1 + exp(-`x`)), without overflow for any input."""
    x = as_floats(x)
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


@op(lambda g, out, x: g * sigmoid(x))
def softplus(x: Value) -> Value:
    """Return ln(1 + exp(`x`)), without overflow. It is a smooth version of relu."""
    x = as_floats(x)
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def gelu(x: Value, approximate: str = "none") -> Value:
    """Return `x`·Φ(x), where Φ is the standard normal distribution function.

    With ``approximate="tanh"``, Φ is replaced by the formula of Hendrycks and Gimpel (2016).
    """
    x = as_floats(x)
    if approximate == "none":
        return x * normal_cdf(x)
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    raise ValueError(f"gelu's approximate must be 'none' or 'tanh', not {approximate!r}")


@op(lambda g, out, x: g * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))
def normal_cdf(x: Value) -> Value:
    """Return Φ(x), the probability that a standard normal number is less than `x`."""
    tail = normal_tail(x)
    return np.where(x > 0, 1 - tail, tail)
