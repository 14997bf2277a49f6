"""Dropout (Srivastava et al. 2014)."""

from __future__ import annotations

from minigrad.arguments import real
from minigrad.autograd.op import Value
from minigrad.nn.inputs import floats, like
from minigrad.nn.module import Module
from minigrad.random import generator


class Dropout(Module):
    """In training, zero each entry with probability `p`. After `eval()`, change nothing.

    The entries that remain are divided by 1 - p, so each keeps its expected value.

    Examples
    --------
    >>> np.unique(nn.Dropout(0.75)(np.ones(100)))
    array([0., 4.])
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = real("Dropout's p", p, 0, 1)

    def forward(self, x: Value) -> Value:
        if not self.training or self.p == 0:
            return x
        x = floats(x)
        # Drawn on the host, so that one seed gives the same masks on either device.
        kept = generator.random(x.shape) >= self.p
        return x * (like(kept, x) * (1 / (1 - self.p) if self.p < 1 else 0))

    def extra_repr(self) -> str:
        return f"p={self.p}"
