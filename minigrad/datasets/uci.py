"""The handwritten digits that are included in the package."""

from pathlib import Path

import numpy as np

from minigrad.datasets.dataset import Dataset, hold_out


def digits() -> Dataset:
    """Return 1,797 handwritten digits of 8 × 8 pixels in [0, 1], with a fixed 80/20 split.

    The data is from *Optical Recognition of Handwritten Digits*, by E. Alpaydin and C. Kaynak
    (1998), UCI Machine Learning Repository, under the licence CC BY 4.0.

    Examples
    --------
    >>> data = mg.datasets.digits()
    >>> data.x_train.shape, data.y_test.shape
    ((1437, 64), (360,))
    """
    table = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), delimiter=",", dtype=np.uint8)
    return hold_out(table[:, :-1] / 16, table[:, -1], image_shape=(8, 8))
