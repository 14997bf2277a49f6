"""The one random generator behind initialisers, shuffling and dropout."""

from typing import Any

import numpy as np

from minigrad.arguments import whole
from minigrad.observers import announces

generator = np.random.default_rng()


@announces("draw")
def draw(distribution: str, *arguments: Any) -> np.ndarray:
    """Call the generator's method of that name. Draws are made on the host for either device."""
    return getattr(generator, distribution)(*arguments)


@announces("seed")
def seed(n: int) -> None:
    """Seed initialisers, shuffling and dropout, so that a run can be repeated.

    `n` is a whole number, 0 or more. NumPy's own global generator is left alone.

    Examples
    --------
    >>> mg.seed(0)
    >>> first = nn.Linear(2, 2).weight
    >>> mg.seed(0)
    >>> np.array_equal(first, nn.Linear(2, 2).weight)
    True
    """
    generator.bit_generator.state = np.random.PCG64(whole("the seed", n, least=0)).state
