"""Compiled steps survive forks, threads, shared and missing caches, and long runs."""

import gc
import os
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minigrad as mg
from minigrad.compiler import function
from tests.compiler.programs import batch, classifier, training_step

PROGRAM = """
import sys, numpy as np, minigrad as mg
assert "llvmlite" not in sys.modules
from minigrad.compiler import native
compiled, optimised = [], native._optimised
native._optimised = lambda module: (compiled.append(1), optimised(module))[1]
step = mg.compile(lambda x: np.tanh(x * 2).sum())
assert abs(step(np.ones(3)) - 3 * np.tanh(2)) < 1e-14 and "numba" not in sys.modules
print(len(compiled))
"""


def start(cache, program=PROGRAM):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.Popen(
        [sys.executable, "-c", program], env=environment, stdout=subprocess.PIPE
    )


def kernels_compiled(process):
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return int(printed)


def test_processes_share_a_cache_and_replace_a_damaged_file(tmp_path):
    assert max(map(kernels_compiled, [start(tmp_path) for _ in range(3)])) == 2
    assert kernels_compiled(start(tmp_path)) == 0
    damaged, _ = (tmp_path / "minigrad").iterdir()
    damaged.write_bytes(damaged.read_bytes()[:-100])
    assert kernels_compiled(start(tmp_path)) == 1


def test_with_nowhere_to_write_every_run_compiles(tmp_path):
    (tmp_path / "file").touch()
    assert kernels_compiled(start(tmp_path / "file")) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_runs_and_compiles_with_threads(tmp_path):
    program = """
import multiprocessing, os, numpy as np, minigrad as mg
os.environ["NUMBA_NUM_THREADS"] = "2"
step = mg.compile(lambda x: (np.exp(x) * 2)[-1])
def work(n):
    return step(np.zeros(n))
assert work(10**6) == 2
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(int(sum(pool.map(work, [10**6, 10**6 + 1, 5]))))
"""
    assert kernels_compiled(start(tmp_path, program)) == 6


def test_threads_may_share_one_function():
    step = mg.compile(lambda x: (x @ x).sum())
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda i: step(np.full((40, 40), i % 7.0)), range(1500)))
    assert found == [40**3 * (i % 7) ** 2 for i in range(1500)]


def test_an_array_that_a_program_reads_cannot_be_resized():
    weights = np.ones(3)
    step = mg.compile(lambda x: x * weights)
    step(np.ones(3))
    with pytest.raises(ValueError, match="cannot resize"):
        weights.resize(10**6, refcheck=False)


def test_memory_is_flat_over_many_calls_and_recordings(monkeypatch):
    monkeypatch.setattr(function, "CALLS_BETWEEN_CHECKS", 50)
    step, arguments = mg.compile(training_step(*classifier())), batch(0)

    def held_after(calls):
        for _ in range(calls):
            step(*arguments)
        sys._clear_type_cache()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(200)
    tracemalloc.start()
    try:
        before, after = held_after(500), held_after(2000)
    finally:
        tracemalloc.stop()
    assert after - before < 2000 * 8  # less than one pointer a call


def test_a_model_is_freed_with_its_compiled_step():
    model, opt = classifier()
    step, alive = mg.compile(training_step(model, opt)), weakref.ref(model[0].weight.data)
    step(*batch(0))
    del model, opt, step
    gc.collect()
    assert alive() is None


def test_a_slow_compile_says_so_only_in_a_terminal_or_notebook(monkeypatch, capsys):
    from minigrad.compiler import run

    clock = iter(range(0, 1000, 2))
    monkeypatch.setattr(run, "monotonic", lambda: next(clock))
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    mg.compile(np.exp)(np.ones(2))
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    mg.compile(lambda x: x.sum() + x)(np.ones(2))
    assert capsys.readouterr().err.count("Compiling") == 1
