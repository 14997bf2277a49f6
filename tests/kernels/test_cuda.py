"""What can be known about the GPU kernels without a GPU."""

import importlib.metadata
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad import kernels, optim
from minigrad.kernels.fusion import Update
from tests.kernels.test_precision import constants_of_every_kind
from tests.kernels.test_rules import Lion
from tests.optim import contract


@pytest.fixture
def driver():
    try:
        return importlib.import_module("minigrad.kernels.cuda")
    except mg.DeviceError:
        pytest.skip("needs numba-cuda")


@pytest.fixture
def ptxas():
    try:
        files = importlib.metadata.files("nvidia-cuda-nvcc")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs cuda-toolkit[nvcc]")
    return next(file.locate() for file in files if file.stem == "ptxas")


def test_the_kernels_pass_in_the_simulator(driver):
    suite = Path(__file__).with_name("simulated.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", suite]
    env = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


def updates():
    """Every rule, penalty and mask in float32. In float64, which has the same text, a few."""
    found = {(Update(rule), False): rule.__name__ for rule in (Lion.rule, constants_of_every_kind)}
    for case in contract.CASES:
        opt = case.build({})
        update = Update(opt.rule, opt.penalty and opt.penalty.derivative, case.mask)
        found.setdefault((update, False), str(case))
        if case.settings.get("uniform"):
            found.setdefault((update, True), f"{case}-strided")
    return [
        pytest.param(update, strided, real, id=f"{name}-{real.__name__}")
        for (update, strided), name in found.items()
        for real in (np.float32, np.float64)
        if real is np.float32 or strided or update.penalty
    ]


@pytest.fixture
def assemble(driver, ptxas, tmp_path):
    """Assemble a kernel for two generations of GPU. In float32 it must use no double."""

    def assemble(kernel, signature, real):
        ptx, _ = driver.cuda.compile_ptx(kernel, signature, cc=(7, 5))
        (tmp_path / "kernel.ptx").write_text(ptx)
        for generation in ["sm_75", "sm_90"]:
            command = [ptxas, f"-arch={generation}", "-v", "kernel.ptx"]
            report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert report.returncode == 0, report.stderr
            if real is np.float32:
                assert ".f64" not in ptx
                assert set(re.findall(r"(\d+) bytes spill", report.stderr)) == {"0"}

    return assemble


@pytest.mark.parametrize(("real", "strided"), [(np.float32, True), (np.float64, False)])
def test_the_zeroing_kernel_assembles(driver, assemble, real, strided):
    from numba.cuda import types

    assemble(driver.write_zeroing(real, strided), (types.int64[:, ::1],), real)


@pytest.mark.parametrize(("update", "strided", "real"), updates())
def test_kernels_assemble_without_spills_or_stray_doubles(driver, assemble, update, strided, real):
    written = driver.write_kernels(update, real, strided)
    for kernel, signature in zip(written, driver.signatures(update, real), strict=False):
        assemble(kernel, signature, real)


def test_an_array_function_is_refused_by_the_gpus_compiler_too(driver, ptxas):
    update = Update(lambda p, g: p - g / np.sum(g))
    (sweep,) = driver.write_kernels(update, np.float32, False)
    with pytest.raises(optim.RuleError, match="tensor_rule"):
        driver.cuda.compile_ptx(sweep, driver.signatures(update, np.float32)[0], cc=(7, 5))


def test_a_missing_package_is_named_with_the_remedy(standin, monkeypatch):
    def missing(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.delitem(sys.modules, "minigrad.kernels.cuda", raising=False)
    monkeypatch.setattr(importlib.metadata, "version", missing)
    opt = optim.SGD([mg.Param(standin.asarray([1.0]), standin.asarray([1.0]))], 0.1)
    with pytest.raises(mg.DeviceError, match=r"numba-cuda.*\.\[cuda13\]"):
        opt.step()
    assert "need numba-cuda" in kernels.describe()["GPU"]


def test_without_a_gpu_nothing_falls_back_to_the_cpu(driver, standin, monkeypatch):
    monkeypatch.setattr(driver.cuda, "is_available", lambda: False)
    host = mg.Param(np.ones(1), np.ones(1))
    opt = optim.SGD([host, mg.Param(standin.asarray([1.0]), standin.asarray([1.0]))], 0.1)
    with pytest.raises(mg.DeviceError, match="nvidia-smi"):
        opt.step()
    assert host.data == 1
