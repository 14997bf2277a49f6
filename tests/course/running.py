"""Run a notebook in a new kernel, and read what its checks said."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LESSONS = sorted(ROOT.glob("tutorials/[0-9][0-9]-*.md"))


def checked_in(*cells):
    """Return the names of the exercises that these cells check."""
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    return re.findall(r'\bcheck\(\s*"([^"]+)"', code)


def execute(notebook, folder):
    for extra in ("ipykernel", "matplotlib", "pygraphviz"):
        pytest.importorskip(extra)
    if any("import mnist1d" in c.source or "from mnist1d" in c.source for c in notebook.cells):
        pytest.importorskip("mnist1d")
    client = pytest.importorskip("nbclient").NotebookClient
    return client(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()


def verdicts(notebook):
    """Return the (name, verdict) pairs that an executed notebook printed."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    return re.findall(r"^(\S+): (correct|not yet)\.$", printed, re.MULTILINE)
