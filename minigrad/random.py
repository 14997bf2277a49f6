"""The one random generator behind initialisers, shuffling and dropout."""

import numpy as np

from minigrad.arguments import whole

generator = np.random.default_rng()


def seed(n: int) -> None:
    """Seed initialisers, shuffling and dropout, so that a run can be repeated.

    NumPy's own global generator is left alone.

    Examples
    --------
    >>> mg.seed(0)
    >>> first = nn.Linear(2, 2).weight
    >>> mg.seed(0)
    >>> np.array_equal(first, nn.Linear(2, 2).weight)
    True
    """
    generator.bit_generator.state = np.random.PCG64(whole("the seed", n, least=0)).state
