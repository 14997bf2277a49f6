"""Draw boxes and arrows as SVG. Graphviz only decides where they go, and never sees their text."""

from __future__ import annotations

import cmath
import html
import unicodedata
from typing import NamedTuple

from minigrad.viz import notation, style
from minigrad.viz.extra import require
from minigrad.viz.replay import Box

# In a font of fixed width, text can be measured by counting.
FONT = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', 'Liberation Mono', monospace"
SIZE, LETTER, LINE, PADDING, MARGIN = 12, 7.3, 15, 7, 8
INK, GRADIENT_INK = "#1a1a1a", "#a84400"
LOOKS = {
    "leaf": f'fill="{style.SKY}" fill-opacity="0.22" stroke="{style.BLUE}" stroke-width="1.5"',
    "computed": 'fill="#888" fill-opacity="0.1" stroke="#888" rx="9"',
    "constant": 'fill="none" stroke="#888" stroke-dasharray="4 3"',
}


class Drawing(NamedTuple):
    svg: str
    width: int


def draw(boxes: list[Box]) -> Drawing:
    """Draw the graph of `boxes` with its inputs at the top, and with the final gradients."""
    options = {"ranksep": 0.36, "nodesep": 0.25}
    if len(boxes) > 40:  # otherwise Graphviz spends many seconds improving the layout
        options.update(nslimit=1, mclimit=0.1)
    layout = require("pygraphviz").AGraph(directed=True, **options)
    layout.node_attr.update(shape="box", fixedsize=True, label="")
    layout.edge_attr.update(dir="none")
    sizes = [_size(box) for box in boxes]
    for i, (box, size) in enumerate(zip(boxes, sizes, strict=True)):
        layout.add_node(i, width=size.real / 72, height=size.imag / 72)  # Graphviz uses inches
        layout.add_edges_from((source, i) for source in box.inputs)
    layout.layout("dot")
    left, bottom, right, top = map(float, layout.graph_attr["bb"].split(","))

    def point(text: str) -> complex:  # a point is x + iy, so that points can be added
        x, y = map(float, text.split(","))
        return complex(x - left + MARGIN, top - y + MARGIN)  # in SVG, y grows downwards

    parts = [
        _arrow(edge[0], edge[1], [point(text) for text in edge.attr["pos"].split()])
        for edge in layout.edges()
    ]
    for i, (box, size) in enumerate(zip(boxes, sizes, strict=True)):
        parts.append(_box(i, box, point(layout.get_node(i).attr["pos"]) - size / 2, size))
    width, height = round(right - left) + 2 * MARGIN, round(top - bottom) + 2 * MARGIN
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{FONT}" font-size="{SIZE}" fill="{INK}" '
        f'role="img" aria-label="The computation graph of {html.escape(boxes[-1].title)}">\n'
        f'<rect class="paper" width="{width}" height="{height}" fill="white"/>\n'
    )
    return Drawing(svg + "\n".join(parts) + "\n</svg>\n", width)


def _rows(box: Box) -> dict[str, str]:
    rows = {"shape": str(box.shape)} if box.shape else {}
    rows["value"] = box.value
    if box.kind != "constant":
        rows["grad"] = box.gradients[max(box.gradients)] if box.gradients else "0"
    return rows


def _title(box: Box) -> str:
    return notation.one_line(box.title, 48)


def _size(box: Box) -> complex:
    """Make room for the longest text that the box holds at any step."""
    title = sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in _title(box))
    longest = max(map(len, [*_rows(box).values(), *box.gradients.values()]))
    letters, lines = max(title, len("value ") + longest), 1 + len(_rows(box))
    return complex(letters * LETTER + 2 * PADDING, lines * LINE + PADDING + 2)


def _box(i: int, box: Box, corner: complex, size: complex) -> str:
    x, y = PADDING, LINE + 1
    parts = [
        f'<g class="box" data-box="{i}" transform="translate({_xy(corner)})">',
        f"<title>{html.escape(box.title)}</title>",
        f'<rect width="{size.real:.1f}" height="{size.imag:.1f}" {LOOKS[box.kind]}/>',
        f'<text x="{x}" y="{y}" font-weight="bold">{html.escape(_title(box))}</text>',
    ]
    for label, text in _rows(box).items():
        y += LINE
        ink = f' fill="{GRADIENT_INK}"' if label == "grad" else ""
        parts.append(
            f'<g class="{label}"{ink}><text x="{x}" y="{y}">{label}</text>'
            f'<text x="{x + len("value ") * LETTER:.1f}" y="{y}">{html.escape(text)}</text></g>'
        )
    return "".join(parts) + "</g>"


def _arrow(source: str, target: str, curve: list[complex]) -> str:
    """Draw an arrow. A second, hidden head is shown when a gradient flows back along it."""
    path = f"M{_xy(curve[0])} C" + " ".join(map(_xy, curve[1:]))
    return (
        f'<g class="arrow" data-from="{source}" data-to="{target}" fill="#777">'
        f'<path d="{path}" fill="none" stroke="#777" stroke-width="1.2"/>'
        f'<polygon class="forward" points="{_head(curve[-1], curve[-3], 8)}"/>'
        f'<polygon class="backward" points="{_head(curve[0], curve[2], 13)}" display="none"/></g>'
    )


def _head(tip: complex, behind: complex, length: float) -> str:
    angle = cmath.phase(behind - tip)
    barbs = [tip + cmath.rect(length, angle + turn) for turn in (-0.45, 0.45)]
    return " ".join(map(_xy, [tip, *barbs]))


def _xy(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"
