"""The nonlinear functions that are used between a network's layers."""

from __future__ import annotations

import functools
import math

import numpy as np

from minigrad.autograd.elementwise import where
from minigrad.autograd.op import Value, as_floats, op


@op(lambda g, out, x: np.where(x <= 0, 0, g))
def relu(x: Value) -> Value:
    """Return max(`x`, 0). Its slope at 0 is taken as 0."""
    return np.maximum(x, 0)


@op(lambda g, out, x, negative_slope: where(x > 0, g, negative_slope * g))
def leaky_relu(x: Value, negative_slope: float = 0.01) -> Value:
    """Return `x` where it is positive, and ``negative_slope * x`` elsewhere."""
    return np.where(x > 0, x, x * float(negative_slope))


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
    """Return Φ(x) = erfc(-x/√2) / 2.

    NumPy has no erfc. For z ≥ 0, erfc(z)·exp(z²) changes slowly with t = (2 - z) / (2 + z), so a
    polynomial in t matches it to the last digits.
    """
    z = np.minimum(np.abs(x) / math.sqrt(2), _ERFC_RANGE)
    t = (2 - z) / (2 + z)
    polynomial: Value = 0.0
    for coefficient in _erfc_coefficients(degree=10 if z.dtype == np.float32 else 22):
        polynomial = polynomial * t + coefficient
    tail = polynomial * np.exp(-x * x / 2) / 2
    return np.where(x > 0, 1 - tail, tail)


_ERFC_RANGE = 26.0  # erfc(26) is 6e-296, near the smallest float64


@functools.cache
def _erfc_coefficients(degree: int) -> list[float]:
    """Fit the polynomial of `normal_cdf` to Python's own erfc. The highest power comes first."""

    def scaled_erfc(ts: np.ndarray) -> np.ndarray:
        return np.array([math.erfc(z) * math.exp(z * z) for z in 2 * (1 - ts) / (1 + ts)])

    domain = [(2 - _ERFC_RANGE) / (2 + _ERFC_RANGE), 1]
    fit = np.polynomial.Chebyshev.interpolate(scaled_erfc, degree, domain)
    return list(map(float, fit.convert(kind=np.polynomial.Polynomial).coef[::-1]))
