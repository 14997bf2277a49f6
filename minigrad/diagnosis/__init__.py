"""Diagnosis: `explain` watches training code, and says in plain words what went wrong.

For as long as a `block` lasts, a `watcher` observes the library and feeds the checks: `nonfinite`,
`broadcasting`, `logits`, `running_sums`, `steps` and `coverage`. The checks keep what they learn in
`origins` and `ledger`, and they report through `places` and `report`.
"""

from minigrad.diagnosis.block import explain
from minigrad.diagnosis.report import ExplainWarning

__all__ = ["ExplainWarning", "explain"]
