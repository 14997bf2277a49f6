"""Compare the parameters that get a gradient with those that get a step.

This check runs when the block ends. Until then, a layer that has not been used may still be used,
and an optimizer that has not stepped may still step.
"""

from __future__ import annotations

from collections import defaultdict

from minigrad.diagnosis.ledger import Entry, Ledger, fingerprint
from minigrad.diagnosis.places import Place
from minigrad.diagnosis.report import Reporter, listing
from minigrad.param import Param, is_held

#: A block inside a loop will be entered again, so it waits for this many steps before it warns.
#: With no step at all, this many backward passes are too many to be the parts of one batch.
PATIENCE = 20

#: For each kind of fault: what was found, and what to do.
_MESSAGES = {
    "unreached": (
        "The loss never reached {}, so the optimizer had no gradient to learn from there.",
        "Check that the forward pass uses each, and not through .data, .item(), detach() or "
        "no_grad(). If the model was built again, build the optimizer again too.",
    ),
    "unheld": (
        "No optimizer holds {}, so backward() computed a gradient that nothing used.",
        "Give each to the optimizer, or set its requires_grad to False if it should not learn.",
    ),
    "no step": (
        "step() was never called for {}, so backward() computed gradients that nothing used.",
        "Call opt.step(), with its parentheses, after loss.backward().",
    ),
}


def check(ledger: Ledger, block: Place, steps_before: int, reporter: Reporter) -> None:
    """Check the parameters as `block` ends. `steps_before` is the count of steps at its start."""
    if ledger.last_backward < ledger.closed:  # this block did no training
        return
    steps = ledger.steps - (ledger.steps_before_run if block.is_in_for_loop() else steps_before)
    if block.is_in_for_loop() and 0 < steps < PATIENCE:
        return
    names: dict[str, dict[Place, list[str]]] = {kind: defaultdict(list) for kind in _MESSAGES}
    for param, entry in ledger.entries.items():
        if entry.is_judged:
            continue
        if entry.stepped_at and not entry.reached_at and not entry.by_hand and steps:
            kind, place = "unreached", entry.stepped_at
        elif entry.reached_at and entry.passes and not entry.stepped_at:
            kind, place = _why_not_stepped(ledger, param, entry, steps), entry.reached_at
        else:
            continue
        if kind:
            names[kind][place].append(str(entry))
            entry.is_judged = True
    for kind, (finding, advice) in _MESSAGES.items():
        for place, found in names[kind].items():
            reporter.warn(kind, finding.format(listing(found)), place, advice)


def _why_not_stepped(ledger: Ledger, param: Param, entry: Entry, steps: int) -> str:
    """Name the fault of a leaf that got a gradient and no step, or return "" if there is none."""
    if fingerprint(param.data) != entry.first_values:  # it was updated by hand
        return ""
    if param in ledger.held or is_held(param):
        return "no step" if _is_step_forgotten(ledger, entry) else ""
    # A leaf outside a module counts as a parameter if it is no input and is used in several steps.
    is_parameter = entry.in_module or (not entry.is_input and entry.rounds_reached >= min(steps, 2))
    return "unheld" if steps and is_parameter else ""


def _is_step_forgotten(ledger: Ledger, entry: Entry) -> bool:
    """Tell whether a parameter's optimizer should have stepped by now."""
    if ledger.last_step > entry.first_time:  # another one stepped, so this one may just be paused
        return entry.zeroed_by_optimizer and entry.erased_passes > 1
    if ledger.last_read > entry.first_time:  # the code may only want to measure gradients
        return False
    if entry.erased_passes:
        return True
    # Passes that add up may be the parts of one batch, and the step may come after this block.
    all_in_this_block = entry.first_time > ledger.closed
    return all_in_this_block and (entry.has_repeated or entry.passes >= PATIENCE)
