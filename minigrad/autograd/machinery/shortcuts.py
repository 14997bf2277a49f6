"""What keeps the backward pass from wasting time and memory. None of it changes a gradient."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from minigrad.autograd import indexing, shapes
from minigrad.autograd.indexing import Patches
from minigrad.autograd.values import TensorBase, Value, needs_gradient

#: A graph with no more ops than this is not searched for repeated views. It is quick anyway.
SMALL_GRAPH = 200

_VIEWS = {indexing.getitem, shapes.reshape, shapes.transpose, shapes.swapaxes}


class Sums(dict[Value, Value]):
    """For each tensor, the sum of the shares of its gradient that have arrived so far."""

    def __init__(self, order: list[Value], targets: Collection[Value]) -> None:
        self._targets = set(targets)
        self._same_as = _repeated_views(order, self._targets) if len(order) > SMALL_GRAPH else {}
        #: Tells whether an input's gradient is needed.
        self.wants: Callable[[Value], bool] = needs_gradient
        if targets:
            wanted = {*order, *targets}
            self.wants = lambda x: needs_gradient(x) and x in wanted

    def add(self, x: Value, share: Value) -> None:
        if self._same_as:
            x = self._same_as.get(x, x)
        if (total := self.get(x)) is None:
            self[x] = share
        elif type(total) is Patches:  # indexing gives these
            total.absorb(share)
        else:
            self[x] = share.absorb(total) if type(share) is Patches else total + share

    def take(self, tensor: Value) -> Value:
        """Return a complete gradient, and free its memory unless someone has asked for it."""
        g = assembled(self.pop(tensor))
        if tensor._param is not None or tensor in self._targets:
            self[tensor] = g
        return g

    def results(self) -> dict[Value, Value]:
        return {tensor: assembled(g) for tensor, g in self.items()}


def assembled(g: Value) -> Value:
    """Return a gradient as one array or Tensor."""
    return g.assemble() if type(g) is Patches else g


def zero_where(mask: Value, g: Value) -> Value:
    """Return ``np.where(mask, 0, g)``, several times as fast if the `mask` looks random.

    `np.where` takes a branch for each entry, and the processor often predicts it wrongly. A product
    takes none. It is a product of the bits as integers, because as floats 0 times inf is NaN.
    """
    if type(mask) is type(g) is np.ndarray and g.itemsize <= 8:
        return (g.view(f"i{g.itemsize}") * ~mask).view(g.dtype)
    return np.where(mask, 0, g)


def oldest_time(targets: Collection[Value]) -> int:
    """Return the time at which the oldest of `targets` was made. No older op can have used one."""
    return min(x._node.time if x._node else x._marks.born for x in targets) if targets else 0


def depending_on(targets: Collection[Value], order: list[Value]) -> list[Value]:
    """Keep those tensors of `order` that were computed from one of the `targets`."""
    reached, found = set(targets), []
    for tensor in reversed(order):
        if any(isinstance(x, TensorBase) and x in reached for x in tensor._node.inputs):
            reached.add(tensor)
            found.append(tensor)
    return found[::-1]


def _repeated_views(order: list[Value], targets: Collection[Value]) -> dict[Value, Value]:
    """Map each view in `order`, which is newest first, to the oldest view that is equal to it.

    A loop over ``x.T[t]`` computes ``x.T`` at each step. Each of these views would get a gradient
    as large as `x`, although only one row of it is not 0, and the loop would take quadratic time.
    If all the rows go to the first view, only one such gradient is made.
    """
    oldest: dict[tuple[object, ...], Value] = {}
    same_as: dict[Value, Value] = {}
    for tensor in reversed(order):
        node = tensor._node
        # A view whose own gradient is asked for must get only its own shares.
        if node.op in _VIEWS and tensor not in targets and tensor._param is None:
            source = same_as.get(node.inputs[0], node.inputs[0])
            same_as[tensor] = oldest.setdefault((node.op, id(source), repr(node.static)), tensor)
    return same_as
