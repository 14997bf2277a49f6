"""Every public name, argument and flag of a release can still be used as it was."""

import itertools
import json
import pkgutil
from pathlib import Path

import pytest

from tests.released import record

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.jsonl"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)

#: Defaults that were changed on purpose, because the old one gave a wrong result.
CORRECTED = {
    ("minigrad:load", "random=True"): "random=None",  # reading `extra` rewound the shuffling
}


def broken(old, new):
    """List the arguments that an old call can no longer give, and the new ones that it lacks."""

    def positional(words):
        return list(itertools.takewhile(lambda word: not word.startswith("*"), words))

    def kept(word, candidates):
        """An argument may gain a default, but may not lose or change one."""
        return any(word in (other, other.partition("=")[0]) for other in candidates)

    places = itertools.zip_longest(positional(old), positional(new)[: len(positional(old))])
    moved = [was for was, now in places if not kept(was, [now or ""])]
    named = [word for word in old[len(positional(old)) :] if not word.startswith("*")]
    gone = [word for word in named if not kept(word, new)]
    stars = {word.count("*") for word in new if word != "*"}
    gone += [w for w in old if w != "*" and w.startswith("*") and w.count("*") not in stars]
    required = [word for word in new if word.isidentifier() and word not in old]
    return sorted({*moved, *gone, *required})


@pytest.mark.parametrize(
    ("old", "new", "faults"),
    [
        ("x axis=0 * keep=False", "x axis=0 out=None keep=False", ""),
        ("x y", "x y=1 **options", ""),
        ("*xs **options", "*arrays **settings", ""),
        ("x axis=0", "x dim=0", "axis=0"),
        ("x axis=0", "x axis=1", "axis=0"),
        ("x axis=0", "x * axis=0", "axis=0"),
        ("x=0 y=0", "y=0 x=0", "x=0 y=0"),
        ("x * keep=False", "x", "keep=False"),
        ("x *rest", "x **rest", "*rest"),
        ("x", "x * y", "y"),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(old, new, faults):
    assert broken(old.split(), new.split()) == faults.split()


@each_release
def test_every_public_name_takes_the_arguments_that_it_took(release):
    faults = {}
    for name, old in map(json.loads, (release / "names.jsonl").read_text().splitlines()):
        try:
            new = record.arguments(pkgutil.resolve_name(name))
        except (AttributeError, ImportError):
            faults[name] = "is gone"
        else:
            old = old and [CORRECTED.get((name, word), word) for word in old]
            if old is not None and (words := broken(old, new or [])):
                faults[name] = words
    assert faults == {}


@each_release
def test_the_demo_has_every_flag_that_it_had(release):
    assert set(json.loads((release / "flags.json").read_text())) <= set(record.flags())
