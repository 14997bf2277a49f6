"""Loss curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.viz import style
from minigrad.viz.arrays import numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def loss_curves(
    curves: Mapping[Any, Any],
    ax: Axes | None = None,
    *,
    xlabel: str = "step",
    ylabel: str = "loss",
    log: bool | None = None,
) -> Axes:
    """Plot one line for each named run, and return the axes.

    If a curve reaches NaN or infinity, the legend says at which step.

    Parameters
    ----------
    curves : {name: values}
        The values are numbers or Tensors, one for each step from 0. For a value that is measured
        only now and then, give ``{step: value}``.
    ax : matplotlib axes, optional
        Where to draw. By default, a new figure is made.
    xlabel, ylabel : str
        The labels of the horizontal and the vertical axis.
    log : bool, optional
        Whether the vertical scale is logarithmic. By default it is, if all the values are positive
        and the largest is more than 20 times the smallest.

    Examples
    --------
    >>> from minigrad import viz
    >>> ax = viz.loss_curves({"train": [2.3, 0.9, 0.3, 0.1], "test": {0: 2.3, 3: 0.4}})
    >>> ax.get_yscale()
    'log'
    """
    if not isinstance(curves, Mapping) or not curves:
        raise ValueError(
            f"curves must name each run, as in {{'train': losses}}: got {curves!r:.60}"
        )
    read = {name: _read(name, values) for name, values in curves.items()}
    lowest = np.fmin.reduce(np.concatenate([values for _, values in read.values()]))
    if log and lowest < 0:
        raise ValueError(f"log=True cannot show the negative value {lowest:g}")

    (ax,) = style.panels(ax, 1, (6, 3.6))
    for name, (steps, values) in read.items():
        label, broken = str(name), ~np.isfinite(values)
        if broken.any():
            label += f" ({values[broken][0]} at {xlabel} {steps[broken][0]:g})"
        i = len(ax.lines)  # so that a second call on the same axes uses new colours
        marker = style.MARKERS[i % len(style.MARKERS)] if (~broken).sum() <= 30 else None
        ax.plot(steps, values, label=label, marker=marker, markersize=4, **style.line_style(i))
    if log is None:  # decide from all the curves on the axes, including earlier ones
        low, high = ax.dataLim.intervaly
        log = bool(low > 0 and (high > 20 * low or ax.get_yscale() == "log"))
    ax.set_yscale("log" if log else "linear")
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    if all((steps % 1 == 0).all() for steps, _ in read.values()):
        ax.locator_params(axis="x", integer=True)
    style.tidy(ax)
    named = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    style.legend(ax, named, [line.get_label() for line in named], loc="best")
    return ax


def _read(name: object, curve: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a curve's steps and its values."""
    sparse = isinstance(curve, Mapping)
    values = numbers(list(curve.values()) if sparse else curve, f"the values of {name!r}")
    if values.ndim == 0 or values.size == 0 or values.size != len(values):
        raise ValueError(f"curve {name!r} needs one number for each step, not shape {values.shape}")
    steps = numbers(list(curve) if sparse else np.arange(len(values)), f"the steps of {name!r}")
    order = np.argsort(steps)
    return steps[order], values.ravel()[order]
