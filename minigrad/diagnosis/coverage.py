"""Compare the parameters that the loss reaches with those that the optimizers hold.

"Never" is known only at the end: a second head may get its turn, and a second optimizer its step.
"""

from __future__ import annotations

from collections import defaultdict

from minigrad.diagnosis.ledger import Entry, Ledger, fingerprint
from minigrad.diagnosis.places import Place
from minigrad.diagnosis.report import Reporter, listing
from minigrad.optim.parameter_map import is_held
from minigrad.param import Param

#: A block inside a loop will be entered again, so it waits for this many steps before it judges.
PATIENCE = 20


def check(ledger: Ledger, block: Place, steps_before: int, reporter: Reporter) -> None:
    """Judge as a block ends. `steps_before` is the ledger's count when it began."""
    steps = ledger.steps - steps_before
    if not steps or ledger.last_backward < ledger.closed:  # this block did no training
        return
    if block.is_in_for_loop():
        steps = ledger.steps
        if steps < PATIENCE:
            return
    entries = {param: entry for param, entry in ledger.entries.items() if not entry.is_judged}
    unreached = [entry for entry in entries.values() if _is_unreached(entry)]
    unheld = {p: entry for p, entry in entries.items() if _is_left_out(p, entry, steps)}
    for entry in [*unreached, *unheld.values()]:
        entry.is_judged = True
    unheld = {p: entry for p, entry in unheld.items() if not (p in ledger.held or is_held(p))}

    for place, names in _by_place([(e.stepped_at, e) for e in unreached]).items():
        reporter.warn(
            "unreached",
            f"The loss never reached {listing(names)}, so the optimizer had no gradient to learn "
            "from there.",
            place,
            "Check that the forward pass uses each, and not through .data, .item(), detach() or "
            "no_grad(). If the model was built again, build the optimizer again too.",
        )
    for place, names in _by_place([(e.reached_at, e) for e in unheld.values()]).items():
        reporter.warn(
            "unheld",
            f"No optimizer holds {listing(names)}, so backward() computed a gradient that nothing "
            "used.",
            place,
            "Give each to the optimizer, or set its requires_grad to False if it should not learn.",
        )


def _is_unreached(entry: Entry) -> bool:
    return entry.stepped_at is not None and entry.reached_at is None and not entry.by_hand


def _is_left_out(param: Param, entry: Entry, steps: int) -> bool:
    if entry.reached_at is None or entry.stepped_at is not None:
        return False
    # Outside a module, a parameter is a leaf that comes back step after step and is no input.
    is_parameter = entry.in_module or (not entry.is_input and entry.rounds_reached >= min(steps, 2))
    return is_parameter and fingerprint(param.data) == entry.first_values  # not updated by hand


def _by_place(entries: list[tuple[Place | None, Entry]]) -> dict[Place, list[str]]:
    names = defaultdict(list)
    for place, entry in entries:
        if place is not None:
            names[place].append(str(entry))
    return names
