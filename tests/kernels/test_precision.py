"""A compiled rule gives what Python gives, and in float32 it never computes in float64."""

import collections
import importlib
import math
import re
import types

import numba
import numpy as np
import pytest

import minigrad as mg
from minigrad import optim
from minigrad.kernels import cpu

FLOOR, BETAS, NESTED, WIDE = 1e-3, (0.9, 0.1), ((0.3, 1), (2, 0.7)), np.float64(0.3)
TABLE, SHAPE = np.array([0.1, 0.2, 0.3]), collections.namedtuple("Shape", "low high")(0.1, 3)
settings = types.ModuleType("settings")
settings.SCALE, settings.COUNT, settings.PAIR, settings.MASK = 0.7, 3, (0.2, 5), ~0xFFFF


class Config:
    scale = 0.6


def scaled(x, by=3, shift=(0.1, 0.2)):
    return x / by + shift[1]


@numba.njit
def damped(x):
    return 0.9 * x + 1


def constants_of_every_kind(p, g, v, *, lr):
    a, b = 0.9, 0.1
    (c, d), (e, f) = NESTED
    v = a * v + b * g**2 + (1 - BETAS[0]) * c * d + e * f * WIDE + SHAPE.low * SHAPE.high
    v += settings.SCALE * settings.COUNT + settings.PAIR[1] * Config.scale + math.pi / 3
    sign = (g > 0) - (g < 0)
    p -= lr * sign + max(g, 0) * min(1, p) + (0 if g == 0 else math.copysign(1, g))
    return p - scaled(g) * damped(g) * (lambda x: 0.3 * x)(g) / (math.sqrt(v) + FLOOR), v


def follows_python(rule, dtype):
    """Step 50 weights once, and compare with the rule itself, called on Python's floats."""
    p, g = np.random.default_rng(0).uniform(-2, 2, (2, 50)).astype(dtype)
    expected = [rule(a, b, 0.0, lr=0.5) for a, b in zip(p.tolist(), g.tolist(), strict=True)]
    opt = type("Mine", (optim.Optimizer,), {"rule": staticmethod(rule)})([mg.Param(p, g)], 0.5)
    opt.step()
    found, tolerance = np.stack([p, opt.state["0"]["v"]], axis=1), 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def test_constants_stay_float32_and_the_loop_is_vectorised(monkeypatch, tmp_path):
    monkeypatch.setattr(cpu, "_compiled", {})
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))  # cached code has no listing
    follows_python(constants_of_every_kind, np.float32)
    (kernel,) = cpu._compiled.values()
    code = kernel.inspect_llvm(kernel.signatures[0])
    assert re.search(r"fdiv <[^>]+ x float>", code)
    assert not re.search(r"fpext|fptrunc|NRT_MemInfo_alloc", code)


def test_constants_keep_every_digit_in_float64():
    follows_python(constants_of_every_kind, np.float64)


def loops_and_indices(p, g, v, *, lr):
    for i in range(2):
        p -= lr * BETAS[i] * g + TABLE[i + 1] * i
    for k in (0, 1):
        p += BETAS[1 - k] + (0, g)[k]
    for _ in range(settings.COUNT + int(abs(g))):
        v += TABLE[-1] + TABLE[min(int(abs(3 * g)), 2)] + BETAS[int(g > 0)] + divmod(g, 0.25)[1]
    n = 0
    while abs(g) > 0.3:
        g, n = g / 2, n + 1
    return p + n + sum([x * x for x in (p, g)]), v + math.floor(g) + (int(8 * p) & 3)


@numba.vectorize
def halved(x):
    return x / 2


def numpy_on_numbers_and_tables(p, g, v, *, lr):
    pair = np.array([p, g])
    p -= lr * np.sign(g) * np.sum(TABLE) + np.sum(pair * pair) + pair.max() + np.maximum(g, 0)
    truncated = np.int32(np.float32(g).view(np.int32) & settings.MASK).view(np.float32)
    return p + np.interp(g, TABLE, TABLE), truncated + halved(g) + np.finfo(np.float32).eps


@pytest.mark.parametrize("rule", [loops_and_indices, numpy_on_numbers_and_tables])
def test_integers_and_arrays_work_where_a_rule_needs_them(rule):
    follows_python(rule, np.float64)


def test_importing_numbas_types_does_not_add_the_step_twice():
    """This import changes what ``numba.types`` means, and numba-cuda makes it."""
    follows_python(lambda p, g, v, *, lr: (p + BETAS[0], v), np.float64)
    importlib.import_module("numba.types")
    follows_python(lambda p, g, v, *, lr: (p + BETAS[1], v), np.float64)
    steps = numba.core.rewrites.rewrite_registry.rewrites["before-inference"]
    assert [step.__name__ for step in steps].count("KeepPrecision") == 1


def test_a_users_own_numba_functions_are_left_alone():
    follows_python(constants_of_every_kind, np.float64)
    assert numba.njit(lambda x: 0.1 * x)(np.float32(1)) == 0.1
