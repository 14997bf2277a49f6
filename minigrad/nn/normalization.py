"""Layers that standardise: y = (x - mean) / √(variance + ε) · weight + bias.

They differ in what the mean and the variance are taken over: the batch, or one sample's features.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.arguments import flag, per_axis, real, whole
from minigrad.autograd.graph import no_grad
from minigrad.autograd.op import Value, array_of, as_floats
from minigrad.autograd.reductions import mean
from minigrad.autograd.spread import deviations
from minigrad.autograd.tensor import Tensor, match_type_and_device
from minigrad.nn import init
from minigrad.nn.checks import shape_error
from minigrad.nn.module import Module


class BatchNorm1d(Module):
    """Standardise each feature over the batch (Ioffe and Szegedy 2015).

    The input has shape (batch, num_features) or (batch, num_features, length). Training uses the
    batch's own mean and variance, and keeps running averages of them. After `eval()` the averages
    are used, so that a sample's output does not depend on the other samples in its batch.

    Parameters
    ----------
    num_features : int
        The length of axis 1 of the input.
    eps : float
        The ε that is added to the variance, so that the divisor is never 0.
    momentum : float or None
        The newest batch's share in the running averages. With None all batches count equally.
    affine : bool
        Whether to learn `weight` and `bias`.
    track_running_stats : bool
        If False, no averages are kept, and evaluation also uses the batch's mean and variance.
    dtype : float32 or float64

    Examples
    --------
    >>> norm = nn.BatchNorm1d(1)
    >>> norm([[10.0], [30.0]]).data.round(3).tolist(), norm.running_mean.item()
    ([[-1.0], [1.0]], 2.0)
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: Any = np.float32,
    ) -> None:
        self.num_features = whole("BatchNorm1d's num_features", num_features)
        self.eps = real("BatchNorm1d's eps", eps, 0)
        self.momentum = None if momentum is None else real("BatchNorm1d's momentum", momentum, 0, 1)
        self.affine = flag("BatchNorm1d's affine", affine)
        self.track_running_stats = flag("BatchNorm1d's track_running_stats", track_running_stats)
        ones = init.ones_(init.parameter("weight", (self.num_features,), dtype))
        zeros = init.parameter("bias", (self.num_features,), dtype)
        self.weight = ones if affine else None
        self.bias = zeros if affine else None
        self.register_buffer("running_mean", zeros.detach() if track_running_stats else None)
        self.register_buffer("running_var", ones.detach() if track_running_stats else None)
        self.register_buffer("num_batches_tracked", np.int64(0) if track_running_stats else None)

    def forward(self, x: Value) -> Value:
        own = self.running_mean if self.weight is None else self.weight
        x = as_floats(x) if own is None else match_type_and_device(x, own)
        if x.ndim not in (2, 3) or x.shape[1] != self.num_features:
            length = ["length"] if x.ndim > 2 else []
            raise shape_error(self, x.shape, "batch", self.num_features, *length)
        per_feature = (-1,) if x.ndim == 2 else (-1, 1)

        if self.training or self.running_mean is None:
            count = x.size // self.num_features
            if count < 2:
                raise ValueError(
                    f"{self!r} got an input of shape {x.shape}, but a variance needs two values "
                    "of each feature. Call model.eval() to predict, or drop a last batch of one."
                )
            axis = (0,) if x.ndim == 2 else (0, 2)
            y, variance, unit = _standardise(x, axis, self.eps)
        else:  # detach() copies, so later training does not change this graph
            deviation = x - self.running_mean.detach().reshape(per_feature)
            variance = self.running_var.detach().reshape(per_feature)
            y = deviation / np.sqrt(variance + self.eps)

        if self.weight is not None and self.bias is not None:
            y = y * self.weight.reshape(per_feature) + self.bias.reshape(per_feature)
        if self.training and self.track_running_stats:
            self._track(mean(array_of(x), axis), array_of(variance) * unit * unit, count)
        return y

    @no_grad()
    def _track(self, mean: Value, variance: Value, count: int) -> None:
        """Move the running averages towards this batch's mean and variance."""
        # Bessel's correction: a sample varies less around its own mean than around the true mean.
        variance = variance.reshape(-1) * (count / (count - 1))
        self.num_batches_tracked.data = batches = self.num_batches_tracked + 1
        share = 1 / batches.astype(variance.dtype) if self.momentum is None else self.momentum
        self.running_mean.data = (1 - share) * self.running_mean + share * mean
        self.running_var.data = (1 - share) * self.running_var + share * variance


class LayerNorm(Module):
    """Standardise each sample over its last axes (Ba, Kiros and Hinton 2016).

    Parameters
    ----------
    normalized_shape : int or tuple
        The lengths of those axes.
    eps : float
        The ε that is added to the variance, so that the divisor is never 0.
    elementwise_affine : bool
        Whether to learn a `weight` and a `bias` of that shape.
    bias : bool
        If False, the layer learns a `weight` but no `bias`.
    dtype : float32 or float64

    Examples
    --------
    >>> nn.LayerNorm(2)([[10.0, 30.0]]).data.round(3).tolist()
    [[-1.0, 1.0]]
    """

    def __init__(
        self,
        normalized_shape: int | tuple[int, ...],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = np.float32,
    ) -> None:
        axes = max(np.size(normalized_shape), 1)
        shape = per_axis("LayerNorm's normalized_shape", normalized_shape, axes)
        self.normalized_shape = shape
        self.eps = real("LayerNorm's eps", eps, 0)
        self.elementwise_affine = flag("LayerNorm's elementwise_affine", elementwise_affine)
        bias = flag("LayerNorm's bias", bias) and elementwise_affine
        ones = init.ones_(init.parameter("weight", shape, dtype))
        self.weight = ones if elementwise_affine else None
        self.bias = init.parameter("bias", shape, dtype) if bias else None

    def forward(self, x: Value) -> Value:
        x = as_floats(x) if self.weight is None else match_type_and_device(x, self.weight)
        axes = len(self.normalized_shape)
        if x.shape[-axes:] != self.normalized_shape:
            raise shape_error(self, x.shape, "...", *self.normalized_shape)
        y, _, _ = _standardise(x, tuple(range(-axes, 0)), self.eps)
        if self.weight is not None:
            y = y * self.weight
        return y if self.bias is None else y + self.bias


def _standardise(x: Value, axis: tuple[int, ...], eps: float) -> tuple[Value, Value, Value]:
    """Return (x - mean) / √(variance + ε). The gradient also flows through mean and variance.

    `x` is measured in a unit of its own size, so that no square overflows. The variance in that
    unit, and the unit, are returned too.
    """
    deviation, unit = deviations(x, axis, least_unit=math.sqrt(eps))
    variance = np.square(deviation).mean(axis=axis, keepdims=True)
    y = deviation / np.sqrt(variance + eps / unit / unit)
    return y if y.dtype == x.dtype else y.astype(x.dtype), variance, unit
