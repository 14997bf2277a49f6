"""The computation graph, and the backward pass that walks it.

A computed tensor that needs a gradient holds a `Node`, which points to the op's inputs. No input
points to a result, so Python frees a graph as soon as its result is no longer used.

A tensor's *gradient* is the derivative of the loss with respect to it. Each op that used the tensor
sends back one *share* of that gradient, and the gradient is the sum of the shares.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from minigrad.autograd.machinery import checks, marks, shortcuts
from minigrad.autograd.machinery.shortcuts import Sums
from minigrad.autograd.op import Op
from minigrad.autograd.values import TensorBase, Value, node_of, read_only
from minigrad.support.observers import announces


class Node(NamedTuple):
    """How a tensor was computed."""

    op: Op
    inputs: tuple[Value, ...]  # Tensors, and constants as arrays or numbers
    values: tuple[Value, ...]  # the same, with each Tensor's array in its place
    static: dict[str, Any]  # the other arguments, such as an axis
    time: int  # when the op ran: each op gets a larger number than the one before


def backpropagate(order: list[Value], gradients: Sums) -> None:
    """Apply the chain rule to the computed tensors in `order`, from the loss backwards.

    `gradients` adds up the shares for each tensor, and knows which inputs want one. At first it
    holds only the loss's own gradient. At the end it holds those of the leaves.
    """
    for tensor in order:
        if tensor in gradients:  # if no share has arrived, it has nothing to pass on
            # Every use of this tensor came later than it, so by now its gradient is complete.
            g = gradients.take(tensor)  # this also frees it, unless someone has asked for it
            for x, share in pull_back(tensor, g, gradients.wants):
                gradients.add(x, share)


def history(loss: Value, since: int = 0) -> list[Value]:
    """List the tensors with a node that `loss` depends on, itself included, newest first.

    Those that were computed before the time `since` are left out.
    """
    found = {loss._node.time: loss} if loss._node else {}  # by time, which no two ops share
    unvisited = list(found.values())
    while unvisited:  # a loop, because recursion would overflow on a long chain
        for x in unvisited.pop()._node.inputs:
            node = node_of(x)
            if node and node.time not in found and node.time >= since:
                found[node.time] = x
                unvisited.append(x)
    return [found[time] for time in sorted(found, reverse=True)]


@announces("vjp")  # this lets tools such as `mg.explain` watch the call
def pull_back(tensor: Value, g: Value, wants: Callable[[Value], bool]) -> list[tuple[Value, Value]]:
    """Take one step backwards: turn a tensor's gradient `g` into a share for each input.

    `wants` tells which inputs need one. The result lists each such input with its share.
    """
    op, inputs, values, static, _ = tensor._node
    # For a second derivative, `mg.grad` starts with a Tensor as the gradient.
    if isinstance(g, TensorBase):  # then the vjps get Tensors, and so they record a graph
        arguments = (g, tensor, *inputs)
    else:  # they get arrays. Other tensors may hold the same `g`, so no vjp may write to it.
        arguments = (read_only(g), tensor._data, *values)
    # A variadic op, such as `stack`, has a single vjp that gives a list of all the shares.
    all_shares = op.vjps[0](*arguments, **static) if op.variadic else ()
    shares = []
    for i, x in enumerate(inputs):
        if wants(x) and (op.variadic or op.vjps[i] is not None):
            share = all_shares[i] if op.variadic else op.vjps[i](*arguments, **static)
            shares.append((x, fit_to_input(share, x._data, op)))
    return shares


def fit_to_input(share: Value, x: Value, op: Op) -> Value:
    """Give the `share` that a vjp of `op` returned the shape and the type of its input `x`.

    Broadcasting copies an entry to many places. Its gradient is the sum over those copies.
    """
    if getattr(share, "shape", None) != x.shape:
        checks.require_broadcast(share, x, op)  # this also refuses a share that is no array
        if share.ndim > x.ndim:  # broadcasting added axes in front
            share = share.sum(axis=tuple(range(share.ndim - x.ndim)))
        if share.shape != x.shape:  # it also stretched axes of length 1
            stretched = tuple(axis for axis, length in enumerate(x.shape) if length == 1)
            share = share.sum(axis=stretched, keepdims=True)
    return share if share.dtype == x.dtype else share.astype(x.dtype)


@announces("backward_pass")
def gradients_of(loss: Value, start: Value, targets: Collection[Value] = ()) -> dict[Value, Value]:
    """Run a whole backward pass, in which the gradient of `loss` itself is `start`.

    Return gradients by tensor. `backward()` gives no `targets`, and gets those of all the leaves.
    `mg.grad` wants only those of the tensors in `targets`. So it skips each op that does not
    depend on one of them, such as an op that is older than they are.
    A tensor that has called `retain_grad()` is in the result too.
    """
    order = history(loss, since=shortcuts.oldest_time(targets))  # 0 if there are no targets
    checks.require_unchanged(order)  # the vjps need the weights as the forward pass saw them
    if targets:
        order = shortcuts.depending_on(targets, order)
    gradients = Sums(order, targets)  # empty so far
    gradients.add(loss, start)
    backpropagate(order, gradients)
    marks.note_pass(order)  # float(t) warns of a lost gradient only before t's backward pass
    return gradients.results()
