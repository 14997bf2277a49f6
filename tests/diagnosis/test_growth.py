"""The work of `explain` grows in proportion to the work that it watches."""

import sys

import numpy as np
import pytest

import minigrad as mg
from minigrad.diagnosis import nonfinite, writes
from tests.diagnosis.programs import descend, leaf, loss_of, regression, warnings_of


def total_over_steps(n):
    w, opt = regression()
    total = 0
    for _ in range(n):
        loss = loss_of(w)
        descend(opt, loss)
        total += loss


def total_over_micro_batches(n):
    w, _ = regression()
    total = 0
    for _ in range(n):
        loss = w @ w
        loss.backward()
        total += loss


def total_beside_another_network(n):
    (slow, _), (fast, opt) = regression(), regression()
    total = 0
    for _ in range(n):
        total = 0.9 * total + slow @ slow
        descend(opt, fast @ fast)


@pytest.mark.parametrize(
    "program", [total_over_steps, total_over_micro_batches, total_beside_another_network]
)
def test_running_total_takes_a_linear_number_of_calls(program):
    def calls(n):
        events = []
        sys.setprofile(lambda *event: events.append(None))
        try:
            warnings_of(lambda: program(n))
        finally:
            sys.setprofile(None)
        return len(events)

    warnings_of(lambda: program(2))  # compiles the optimizer's kernel
    assert calls(160) < 10 * calls(20)


@pytest.mark.parametrize(
    "rows", [iter, lambda x: mg.split(x, len(x)), lambda x: (x[[i]] for i in range(len(x)))]
)
@pytest.mark.parametrize("first_column", [0, -np.inf])
def test_loop_over_rows_reads_a_linear_number_of_entries(rows, first_column, monkeypatch):
    sizes = []
    for module, name in (writes, "fingerprint"), (nonfinite, "array_of"):
        read = getattr(module, name)
        monkeypatch.setattr(module, name, lambda x, read=read: sizes.append(np.size(x)) or read(x))

    def entries(n):
        sizes.clear()
        with mg.explain():
            sum(row.max() for row in rows(leaf([[first_column, 1, 2]] * n))).backward()
        return sum(sizes)

    assert 0 < entries(160) < 9 * entries(20)
