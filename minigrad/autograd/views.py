"""Find views that a loop made again and again, so that the backward pass can treat them as one.

A loop over ``x.T[t]`` computes ``x.T`` at each step. Each of these views would get a gradient as
large as `x`, although only one row of it is not 0, and the loop would take quadratic time. If all
the rows go to the first view, only one such gradient is made.
"""

from __future__ import annotations

from collections.abc import Collection

from minigrad.autograd import indexing, shapes
from minigrad.autograd.op import Value

#: A graph with no more ops than this is left as it is. It is quick anyway, and `viz` may draw it.
SMALL_GRAPH = 200

_VIEWS = {indexing.getitem, shapes.reshape, shapes.transpose, shapes.swapaxes}


def repeated(order: list[Value], targets: Collection[Value]) -> dict[Value, Value]:
    """Map each view in `order`, which is newest first, to the oldest view that is equal to it."""
    oldest: dict[tuple[object, ...], Value] = {}
    same_as: dict[Value, Value] = {}
    for tensor in reversed(order):
        node = tensor._node
        # A view whose own gradient is asked for must get only its own shares.
        if node.op in _VIEWS and tensor not in targets and tensor._param is None:
            source = same_as.get(node.inputs[0], node.inputs[0])
            same_as[tensor] = oldest.setdefault((node.op, id(source), repr(node.static)), tensor)
    return same_as
