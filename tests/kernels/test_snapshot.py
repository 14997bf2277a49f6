"""A kernel is never served after something that its rule reads has changed."""

import dataclasses
import os
import subprocess
import sys
import types

import numpy as np
import pytest

from minigrad import optim
from minigrad.kernels import snapshot
from minigrad.kernels.fusion import Update
from tests.kernels.test_rules import stepped

NOTEBOOK = """
import collections, dataclasses, enum, random, types
import numba, numpy as np

A, BETAS, LIST, TABLE, MODE = 1, (1, (2, 3)), [1, 2], np.ones(5000), "a"
Point = collections.namedtuple("Point", "x y")
POINT = Point(1, 2)
project, settings = types.ModuleType("project"), types.ModuleType("settings")
project.settings, settings.project, settings.SCALE = settings, project, 1
options = types.SimpleNamespace(inner=types.SimpleNamespace(scale=1))

class Base:
    K = 1

class Config(Base):
    double = staticmethod(lambda x: 2 * x)

def f(x, by=1):
    return A * by * x

def reads(module):
    return module.SCALE

settings.f, jitted = f, numba.njit(f)
"""

# An expression, its value for g = 2, an edit, and its value after the edit.
EDITS = [
    ("A", 1, "A = 2", 2),
    ("BETAS[1][0]", 2, "BETAS = (1, (5, 3))", 5),
    ("LIST[1]", 2, "LIST[1] = 3", 3),
    ("TABLE[2500]", 1, "TABLE[2500] = 2", 2),
    ("POINT.x", 1, "POINT = collections.namedtuple('Point', 'y x')(1, 2)", 2),
    ("(MODE == 'a')", 1, "MODE = 'b'", 0),
    ("project.settings.SCALE", 1, "settings.SCALE = 2", 2),
    ("project.settings.project.settings.SCALE", 1, "settings.SCALE = 2", 2),
    ("options.inner.scale", 1, "options.inner.scale = 2", 2),
    ("Config.K", 1, "Base.K = 2", 2),
    ("Config.double(g)", 4, "Config.double = lambda x: 3 * x", 6),
    ("f(g)", 2, "def f(x): return x + 1", 3),
    ("f(g)", 2, "f.__defaults__ = (2,)", 4),
    ("settings.f(g)", 2, "A = 2", 4),
    ("jitted(g)", 2, "A = 2", 4),
    ("reads(settings)", 1, "settings.SCALE = 2", 2),
    ("(lambda x: A * x)(g)", 2, "A = 2", 4),
]


def notebook(expression):
    """Type a rule in, so that it has no source file."""
    scope = {}
    exec(f"{NOTEBOOK}\ndef rule(p, g): return {expression}", scope)
    return scope


@pytest.mark.parametrize(("expression", "before", "edit", "after"), EDITS)
def test_an_edit_changes_the_digest_and_the_copy(expression, before, edit, after):
    scope = notebook(expression)

    def look():
        copy = snapshot.Snapshot(np.float32).function(scope["rule"])
        return snapshot.digest(Update(scope["rule"]), np.float32), copy

    first, old = look()
    assert look()[0] == first
    exec(edit, scope)
    second, new = look()
    assert second != first
    assert (old(1, 2), new(1, 2)) == (before, after)


def test_a_new_optimizer_steps_with_the_edited_values():
    scope = notebook(" + ".join(dict.fromkeys(expression for expression, *_ in EDITS)))
    before = stepped(scope["rule"])
    assert before == sum({expression: value for expression, value, *_ in EDITS}.values())
    exec("settings.SCALE = Base.K = 2", scope)  # three terms read the first, and one the second
    assert stepped(scope["rule"]) == before + 4


def test_what_a_rule_does_not_read_from_a_module_does_not_matter():
    scope = notebook("settings.SCALE * np.log(g)")
    before = snapshot.digest(Update(scope["rule"]), np.float32)
    exec("settings.OTHER, settings.log = 5, lambda message: None", scope)
    assert snapshot.digest(Update(scope["rule"]), np.float32) == before


def test_defaults_and_enclosing_variables_tell_rules_apart():
    assert [stepped(lambda p, g, *, by=by: p * by) for by in (2, 3)] == [2, 3]
    assert [stepped((lambda k: lambda p, g: p * k)(by)) for by in (2, 3)] == [2, 3]


def test_an_edited_penalty_is_noticed():
    settings = dataclasses.make_dataclass("Settings", ["strength"])(1)

    class Mine(optim.Penalty):
        derivative = staticmethod(lambda p: settings.strength * p)

    for settings.strength in (1, 2):
        assert stepped(lambda p, g: g, penalty=Mine()) == 2 + settings.strength


def test_a_rule_that_was_reloaded_in_place_is_read_again():
    rule = types.FunctionType((lambda p, g: p - g).__code__, {})
    assert stepped(rule, jit=False) == -1
    rule.__code__ = (lambda p, g, *, lr: p - lr * g).__code__
    assert stepped(rule, jit=False) == 0


def test_the_digest_is_the_same_in_every_process():
    """Otherwise the cache on the disk would never be hit."""
    expression = " + ".join(["random.random()", *(expression for expression, *_ in EDITS)])
    program = f"""{NOTEBOOK}
from minigrad.kernels import fusion, snapshot
print(snapshot.digest(fusion.Update(lambda p, g: {expression}), np.float32))
"""

    def digest(seed):
        env = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-Wignore", "-c", program], env=env)

    assert digest("1") == digest("2")
