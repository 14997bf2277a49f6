"""Notice ``total += loss`` carried from step to step, which keeps every step's graph in memory.

Summing losses is right if a backward pass through the sum is still to come. It cannot come once a
weight in the sum's graph has changed, and from then on the graph is dead weight.
"""

from __future__ import annotations

from minigrad.autograd import elementwise
from minigrad.autograd.graph import history, node_of
from minigrad.autograd.op import Value
from minigrad.autograd.tensor import Tensor
from minigrad.diagnosis.places import Making, making_of
from minigrad.diagnosis.report import Reporter

_SCALINGS = (elementwise.multiply, elementwise.divide)
_MANY_TERMS = 4  # fewer could be the losses of a few networks, added once to be printed


def check(result: Tensor, making: Making, last_backward: int, reporter: Reporter) -> None:
    node = node_of(result)
    if node.op not in (elementwise.add, elementwise.subtract) or result.size != 1:
        return
    terms = list(filter(node_of, map(_unscaled, node.inputs)))
    making.sound_at = min((node_of(x).time for x in terms), default=node.time)
    for total in terms:
        earlier = making_of(total)
        if earlier and earlier.place == making.place and node_of(total).op is node.op:
            break  # the same code made this term, so it is the sum so far
    else:
        return
    making.terms, making.sound_at = earlier.terms + 1, earlier.sound_at
    has_new_term = any(node_of(x).time > node_of(total).time for x in terms)
    # Walking the graph is slow, and weights change only after a backward pass.
    if last_backward < making.sound_at or not (has_new_term or making.terms >= _MANY_TERMS):
        return
    if reporter.has_said("running sum", making.place):
        return
    try:
        history(total)
    except RuntimeError:  # a weight has changed
        reporter.warn(
            "running sum",
            "A loss is being summed over steps with its graph attached, so the graph of every "
            "step stays in memory.",
            making.place,
            "Add up plain numbers: total += loss.item().",
        )
    making.sound_at = node.time


def _unscaled(x: Value) -> Value:
    """Look through the 0.9 in ``average = 0.9 * average + 0.1 * loss``."""
    if (node := node_of(x)) and node.op in _SCALINGS:
        factors = list(filter(node_of, node.inputs))
        if len(factors) == 1:
            return factors[0]
    return x
