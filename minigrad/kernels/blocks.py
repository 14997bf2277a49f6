"""Cutting many arrays into blocks of work, listed in one table.

A kernel call costs time for each array that it is handed. So a kernel is handed a single table of
addresses, and one call updates a whole model. That is safe because a `Param`'s arrays never move,
and because the table holds on to them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.devices import Array
from minigrad.param import Layout, layout_of

# A row of the table: which tensor, which of its entries, and the addresses of its data, grad and
# state. If any array is a strided view, (length, data stride, grad stride) follows for each axis.
TENSOR, START, STOP, ADDRESSES = range(4)


class Blocks(NamedTuple):
    table: np.ndarray
    bounds: np.ndarray  # tensor t has the rows from bounds[t] up to bounds[t + 1]
    real: Any  # np.float32 or np.float64
    strided: bool
    entries: int
    arrays: Sequence[Sequence[Array]]


def cut(members: Sequence[Sequence[Array]], block_size: int) -> Blocks:
    """Cut each member, (data, grad, *state), into blocks of at most `block_size` entries."""
    layouts = [[layout_of(array) for array in arrays] for arrays in members]
    layouts = [member for member in layouts if 0 not in member[0].shape]
    strided = any(array.strides for member in layouts for array in member)
    axes = max(len(member[0].shape) for member in layouts) if strided else 0

    rows: list[list[int]] = []
    bounds = [0]
    for tensor, member in enumerate(layouts):
        data, grad = member[:2]
        where = [array.address for array in member]
        if strided:
            for axis in reversed(
                list(zip(data.shape, _strides(data), _strides(grad), strict=True))
            ):
                where += axis
            where += [1, 0, 0] * (axes - len(data.shape))
        size = math.prod(data.shape)
        for start in range(0, size, block_size):
            rows.append([tensor, start, min(start + block_size, size), *where])
        bounds.append(len(rows))

    entries = sum(row[STOP] - row[START] for row in rows)
    real = layout_of(members[0][0]).dtype.type
    return Blocks(np.array(rows, np.int64), np.array(bounds), real, strided, entries, members)


def _strides(array: Layout) -> Sequence[int]:
    return array.strides or [math.prod(array.shape[i + 1 :]) for i in range(len(array.shape))]
