"""Put a finding into words, and give each warning once in each run."""

from __future__ import annotations

import traceback
import warnings
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from minigrad.diagnosis.places import Place


class ExplainWarning(UserWarning):
    """`explain` saw code that runs, but is unlikely to do what its author meant."""


@dataclass(eq=False)
class Run:
    """One run of a block. If a loop enters the block many times, that is still one run.

    A loop reaches the block through the same calls each time, so the call stack identifies the run.
    A notebook compiles a cell again whenever it runs it, so each time is a new run.
    """

    code: list[CodeType]  # kept alive, so that no other code can get the same ids
    shown: dict[Any, Any] = field(default_factory=dict)  # Python's filters note their warnings here


_runs: dict[tuple[tuple[int, int], ...], Run] = {}


def current_run() -> Run:
    """Return the run that the present call stack belongs to."""
    stack = [(frame.f_code, line) for frame, line in traceback.walk_stack(None)]
    key = tuple((id(code), line) for code, line in stack)
    return _runs.setdefault(key, Run([code for code, _ in stack]))


def message(finding: str, place: Place | None, advice: str) -> str:
    """Say what was found, where it is, and what to do about it."""
    where = place or "a line outside the explain() block"
    return f"{finding}\n  at {where}\n{advice}".rstrip()


class Reporter:
    """Gives the warnings of one block."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._said: set[tuple[str, str, int]] = set()

    def has_said(self, kind: str, place: Place) -> bool:
        """Tell whether this `kind` of fault has been reported on the line of `place`."""
        return (kind, place.code.co_filename, place.line) in self._said

    def warn(self, kind: str, finding: str, place: Place, advice: str) -> None:
        """Warn, unless this `kind` of fault has already been reported on this line."""
        file = place.code.co_filename
        if not self.has_said(kind, place):
            self._said.add((kind, file, place.line))
            text = message(finding, place, advice)
            warnings.warn_explicit(text, ExplainWarning, file, place.line, registry=self._run.shown)


def listing(names: list[str], most: int = 4) -> str:
    """Join `names` as in "a, b and c". A list longer than `most` ends in "and 5 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
