"""What pyproject.toml asks pip for, on machines other than this one."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]


@pytest.mark.parametrize(
    ("system", "machine", "newest"),
    [
        ("darwin", "x86_64", "0.62.1"),  # the last release with a wheel for an Intel Mac
        ("darwin", "arm64", "0.68.1"),
        ("linux", "x86_64", "0.68.1"),
        ("win32", "AMD64", "0.68.1"),
    ],
)
def test_each_machine_gets_the_newest_numba_that_has_a_wheel_for_it(system, machine, newest):
    allowed = ["0.61.0", "0.62.1", "0.63.0b1", "0.63.0", "0.68.1"]
    platform = {"sys_platform": system, "platform_machine": machine}
    for need in map(Requirement, PROJECT["dependencies"]):
        if need.name == "numba" and (not need.marker or need.marker.evaluate(platform)):
            allowed = list(need.specifier.filter(allowed, prereleases=True))
    assert allowed[-1] == newest


@pytest.mark.parametrize("cuda", [12, 13])
def test_a_cuda_extra_brings_the_libraries_that_cupy_and_numba_call(cuda):
    needs = map(Requirement, PROJECT["optional-dependencies"][f"cuda{cuda}"])
    extras = {need.name: need.extras for need in needs}
    assert extras == {"numba-cuda": {f"cu{cuda}"}, f"cupy-cuda{cuda}x": {"ctk"}}
