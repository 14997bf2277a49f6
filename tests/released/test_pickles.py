"""A model, an optimizer and a scheduler that a release pickled in mid-run go on as they did."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from tests.released import record

RUNS = [
    pytest.param(*run, id=f"{path.parent.name}-{name}")
    for path in sorted(Path(__file__).parent.glob("*/runs.pickle"))
    for name, run in pickle.loads(path.read_bytes()).items()
]


@pytest.mark.parametrize(("pickled", "expected"), RUNS)
def test_a_pickled_run_resumes_to_the_same_numbers(pickled, expected):
    found = record.train(**pickle.loads(pickled))
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, 1e-8, 1e-10, err_msg=name, strict=True)
