"""The look that all plots share: colours, dashes, legends, and the axes to draw on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.viz.extra import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness. Its
# yellow is left out, because it is too faint for a line. Lines also differ in dashes and markers.
BLUE, VERMILION, GREEN, PINK, ORANGE, SKY = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9",
)  # fmt: skip
COLOURS = (BLUE, VERMILION, GREEN, "#000000", PINK, ORANGE, SKY)
DOTS = (0, (1, 0.8))
DASHES = ("-", (0, (4, 1.5)), DOTS, (0, (5, 1.2, 1, 1.2)), (0, (9, 2)))
MARKERS = "os^DvPX*<>"


def line_style(i: int) -> dict[str, Any]:
    """Style the `i`-th line. Seven colours and five dashes give 35 lines before one repeats."""
    dashes = DASHES[i % len(DASHES)]
    width = 2.3 if dashes is DOTS else 1.5  # a dotted line looks fainter, so make it wider
    return {"color": COLOURS[i % len(COLOURS)], "linestyle": dashes, "linewidth": width}


def panels(given: Any, count: int, size: tuple[float, float]) -> list[Axes]:
    """Return the `given` axes, or `count` new ones side by side in a figure of `size` inches."""
    plt = require("matplotlib.pyplot")
    if given is None:
        return list(plt.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0])
    axes = list(np.ravel(given))
    if len(axes) != count or not all(isinstance(ax, plt.Axes) for ax in axes):
        raise ValueError(
            f"this picture is drawn on {count} matplotlib axes, as plt.subplots(1, {count})[1] "
            f"gives, but got {len(axes)} of type {type(axes[0] if axes else given).__name__}"
        )
    return axes


def tidy(ax: Axes, grid: Any = "both") -> None:
    """Remove the top and right borders of `ax`, and draw faint grid lines for the axis `grid`."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, alpha=0.3, linewidth=0.6)
    ax.set_axisbelow(True)


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[object], **options: Any) -> None:
    """Add a legend with `names` exactly as typed. matplotlib would hide `_a` and typeset `$a$`."""
    box = ax.legend(handles, ["?"] * len(handles), **{"handlelength": 2.8, **options})
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False)


def legend_below(ax: Axes, handles: Sequence[Any], names: Iterable[object], **options: Any) -> None:
    """Put the legend under the axis label, where it can cover no data."""
    drop = require("matplotlib.transforms").ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
    place = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "bbox_transform": ax.transAxes + drop,
    }
    look = {"ncols": 2, "frameon": False, "columnspacing": 1, "borderpad": 0}
    legend(ax, handles, names, **(place | look | options))
