"""`explain` in a real Jupyter kernel. One kernel runs every cell, and each test reads its own."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.notebook

SETUP = f"""
import sys, warnings
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
import numpy as np
import minigrad as mg
from minigrad import nn, optim

X = np.random.default_rng(0).normal(size=(8, 3))
w, unused = mg.Tensor(np.ones(3), True, name="w"), mg.Tensor(0.0, True, name="unused")
opt, too_wide = optim.SGD([w], lr=0.01), optim.SGD([w, unused], lr=0.01)
block = mg.explain()

def length(x):
    return mg.sqrt(x * x)

def train(opt, zero=True, step=True):
    if zero:
        opt.zero_grad()
    ((X @ w) ** 2).mean().backward()
    if step:
        opt.step()

@mg.explain()
def table():
    return mg.Tensor([[1], [2]]) - [1, 2]
"""


def around_loop(line, steps=3, block="mg.explain()"):
    return f"with {block}:\n    for _ in range({steps}):\n        {line}"


def inside_loop(line, steps=25):
    return f"for _ in range({steps}):\n    with mg.explain():\n        {line}"


BY_HAND = "((X @ w) ** 2).mean().backward(); w.data -= 0.01 * w.grad"

#: The words of a warning, a cell that deserves it, and the same cell without its fault.
FAULTS = {
    "in a function": ("not zeroed", around_loop("train(opt, False)"), around_loop("train(opt)")),
    "in the cell": ("not zeroed", around_loop(BY_HAND), around_loop(f"w.grad = 0; {BY_HAND}")),
    "block in a loop": ("not zeroed", inside_loop("train(opt, False)"), inside_loop("train(opt)")),
    "at the end": ("never reached", around_loop("train(too_wide)"), around_loop("train(opt)")),
    "at the end, in a loop": ("never r", inside_loop("train(too_wide)"), inside_loop("train(opt)")),
    "no step": ("never called", around_loop("train(opt, step=False)"), around_loop("train(opt)")),
    "decorator": ("broadcast", "for _ in range(3): table()", "pass"),
    "one object": (
        "not zeroed",
        around_loop("train(opt, False)", block="block"),
        around_loop("train(opt)", block="block"),
    ),
}
ERRORS = {
    "nan": "with mg.explain():\n    length(mg.Tensor(0.0, True)).backward()",
    "write": "with mg.explain():\n    loss = w @ w\n    w.data[0] = 5\n    loss.backward()",
}


def filtered(action):
    return (
        "with warnings.catch_warnings():\n"
        f"    warnings.simplefilter({action!r}, mg.diagnosis.ExplainWarning)\n"
        "    table()"
    )


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """Run every cell, and return what each printed, by name."""
    pytest.importorskip("ipykernel")
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = {"setup": SETUP}
    for name, (_, faulty, mended) in FAULTS.items():
        cells |= {(name, 1): faulty, (name, 2): faulty, (name, 3): faulty, (name, "mended"): mended}
    cells |= {"ignore": filtered("ignore"), "error": filtered("error")} | ERRORS
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells.values())))
    folder = {"metadata": {"path": tmp_path_factory.mktemp("kernel")}}
    nbclient.NotebookClient(notebook, timeout=300, allow_errors=True, resources=folder).execute()

    def text(output):
        is_error = output.output_type == "error"
        return f"{output.ename}: {output.evalue}" if is_error else output.get("text", "")

    outputs = ("".join(map(text, cell.outputs)) for cell in notebook.cells)
    return dict(zip(cells, outputs, strict=True))


@pytest.mark.parametrize("name", FAULTS)
def test_cell_with_a_fault_warns_once_at_every_run_until_it_is_mended(printed, name):
    for run in (1, 2, 3):
        assert printed[name, run].count("ExplainWarning") == 1, (run, printed[name, run])
        assert FAULTS[name][0] in printed[name, run]
    assert printed[name, "mended"] == ""


def test_warning_filters_apply(printed):
    assert printed["ignore"] == ""
    assert printed["error"].startswith("ExplainWarning: subtract broadcast")


def test_errors_name_the_cell_and_its_line(printed):
    import IPython

    cell = r"Cell In\[1\]" if IPython.version_info[0] > 7 else r"\S+"
    assert printed["nan"].startswith("FloatingPointError: The backward pass of sqrt")
    assert re.search(rf"at {cell}, line 1[34]: return mg.sqrt\(x \* x\)", printed["nan"])
    assert printed["write"].startswith("RuntimeError: The values of 'w'")
    assert "line 3: w.data[0] = 5" in printed["write"]
