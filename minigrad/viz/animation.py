"""An animated plot. It is a GIF, so it plays wherever an image can be shown."""

from __future__ import annotations

import base64
import html
import io
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.viz import files
from minigrad.viz.extra import require

FRAMES = 50


class Animation:
    """An animation that plays in a notebook."""

    def __init__(self, gif: bytes, description: str) -> None:
        self._gif, self._description = gif, description

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``.gif`` image or an ``.html`` page to `path`. Its suffix decides which."""
        page = files.page(self._description, self._repr_html_())
        files.save(path, {".gif": self._gif, ".html": page})

    def _repr_html_(self) -> str:
        source = "data:image/gif;base64," + base64.b64encode(self._gif).decode()
        return f'<img alt="{html.escape(self._description)}" style="max-width:100%" src="{source}">'

    def __repr__(self) -> str:
        return f"<{self._description}: show it in a notebook, or .save('race.gif')>"


def film(
    moving: list[Any], show_step: Callable[[int], None], steps: int, description: str, close: bool
) -> Animation:
    """Make an animation of a figure, by calling `show_step` with steps from 0 to `steps`.

    Only the matplotlib objects in `moving` may change. `description` is the text for readers who
    cannot see the image. With `close`, pyplot does not show the figure itself.
    """
    figure = moving[0].axes.figure.figure  # the first `figure` may be only a subfigure
    if close:  # otherwise a notebook also shows the last frame, as a separate plot
        require("matplotlib.pyplot").close(figure)
    image, screen = require("PIL.Image"), figure.canvas
    canvas = require("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()  # everything that does not move is drawn only once
    backdrop = canvas.copy_from_bbox(figure.bbox)

    frames = []
    # Most of the movement comes early, so the early steps get more of the frames.
    for step in np.unique(np.round(steps * np.linspace(0, 1, FRAMES) ** 2)):
        show_step(int(step))
        canvas.restore_region(backdrop)
        for artist in moving:
            figure.draw_artist(artist)
        frames.append(image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    for artist in moving:
        artist.set_animated(False)
    figure.set_canvas(screen)

    # All frames share one palette. Otherwise the colours would flicker.
    palette = frames[-1].quantize(method=image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=image.Dither.NONE) for frame in frames)
    gif, milliseconds = io.BytesIO(), [100] * len(rest) + [2000]
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    return Animation(gif.getvalue(), description)
