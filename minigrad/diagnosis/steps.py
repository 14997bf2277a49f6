"""Check the rhythm of training: zero the gradients, fill them by backward(), step."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from minigrad.autograd.op import Value
from minigrad.autograd.tensor import Tensor
from minigrad.devices import to_host
from minigrad.diagnosis.ledger import Entry, Ledger, fingerprint
from minigrad.diagnosis.places import Place
from minigrad.diagnosis.report import Reporter, listing, message
from minigrad.optim import Optimizer
from minigrad.optim.parameter_map import active_params
from minigrad.param import tick


def note_backward(ledger: Ledger, gradients: dict[Tensor, Value], place: Place) -> None:
    """Record a backward pass, just before it adds `gradients` into the leaves."""
    ledger.last_backward = tick()
    gradients = {leaf: g for leaf, g in gradients.items() if leaf.is_leaf}
    ledger.in_doubt[place] = [leaf.param for leaf in gradients]
    for leaf, g in gradients.items():
        entry, before = ledger.entry(leaf), fingerprint(leaf.param.grad)
        if before is None:
            entry.is_stale = entry.has_new_gradient = False
        elif before == entry.used_gradient and not entry.has_new_gradient:
            entry.is_stale = True  # no fault yet: a GAN zeroes it before its optimizer's turn
        entry.has_new_gradient |= bool((g != 0).any())
        entry.by_hand = False
        if entry.reached_at is None:
            entry.reached_at, entry.first_values = place, fingerprint(leaf.data)
        entry.rounds_reached += entry.last_round != ledger.steps
        entry.last_round = ledger.steps


def note_grad(ledger: Ledger, targets: Collection[Tensor]) -> None:
    """Record `mg.grad`, whose results reach `.grad` by hand if at all."""
    for leaf in (x for x in targets if x.is_leaf):
        entry = ledger.entry(leaf)
        entry.by_hand |= not entry.has_new_gradient


def watch_step(
    ledger: Ledger,
    opt: Optimizer,
    keys: tuple[str, ...],
    step: Callable[[], None],
    place: Place,
    reporter: Reporter,
) -> None:
    """Check the gradients that `step` is about to use, take the step, and record it."""
    stepped: list[tuple[Entry, int | None]] = []
    all_by_backward = True
    ledger.in_doubt[place] = []
    for key, param in active_params(opt).items():
        if keys and key not in keys:
            continue
        _require_finite(key, to_host(param.grad), place)
        if isinstance(opt[key], Tensor):
            entry = ledger.entry(opt[key])
            if not (entry.in_module or (entry.name and key.isdigit())):
                entry.name = key
            ledger.in_doubt[place].append(param)
            stepped.append((entry, fingerprint(param.grad)))
        else:  # a bare Param's gradient is its owner's business
            all_by_backward = False

    for entry, gradient in stepped:
        is_new = gradient not in (None, entry.used_gradient)
        entry.by_hand |= is_new and not entry.has_new_gradient
    watched = [(entry, gradient) for entry, gradient in stepped if not entry.by_hand]
    if watched and all(key in opt for key in keys):
        is_whole = all_by_backward and len(watched) == len(stepped)
        _check(ledger, id(opt), watched, is_whole, place, reporter)

    step()
    ledger.steps += 1
    for entry, gradient in stepped:
        entry.stepped_at, entry.used_gradient = place, gradient
        entry.step_times[id(opt)] = tick()
        entry.is_stale = entry.has_new_gradient = False
    ledger.settle_doubts()


def _check(
    ledger: Ledger,
    opt: int,
    watched: list[tuple[Entry, int | None]],
    is_whole: bool,
    place: Place,
    reporter: Reporter,
) -> None:
    """`is_whole` tells that none of the step's gradients was written by hand."""
    all_zero = all(gradient is None for _, gradient in watched)
    last_step = min(entry.step_times.get(opt, ledger.opened) for entry, _ in watched)
    if is_whole and ledger.last_backward < last_step:
        effect = "every gradient is 0" if all_zero else "it repeats the last step's gradients"
        reporter.warn(
            "no backward",
            f"step() was called with no backward pass before it, so {effect}.",
            place,
            "Call loss.backward() between zero_grad() and step().",
        )
    elif is_whole and all_zero and any(entry.has_new_gradient for entry, _ in watched):
        if ledger.last_zeroing and ledger.last_zeroing[0] > ledger.last_backward:
            reporter.warn(
                "erased",
                "zero_grad() erased the gradients after backward(), so step() got only zeros.",
                ledger.last_zeroing[1],
                "The order is zero_grad(), backward(), step().",
            )
    elif stale := [str(entry) for entry, g in watched if _is_stale(entry, g, opt)]:
        reporter.warn(
            "not zeroed",
            f"step() is using gradients that were not zeroed since the last step, for "
            f"{listing(stale)}. backward() adds to .grad, so they still hold the earlier ones.",
            place,
            "Call opt.zero_grad() after each step, or before the first backward() of the next.",
        )


def _is_stale(entry: Entry, gradient: int | None, opt: int) -> bool:
    # A second optimizer may share a gradient. The same one may not use it twice.
    used_again = gradient == entry.used_gradient and not entry.has_new_gradient
    is_last_user = opt == max(entry.step_times, key=entry.step_times.__getitem__, default=None)
    return gradient is not None and (entry.is_stale or (used_again and is_last_user))


def _require_finite(key: str, gradient: np.ndarray, place: Place) -> None:
    bad = gradient[~np.isfinite(gradient)]
    if bad.size:
        raise FloatingPointError(
            message(
                f"step() was given a gradient that holds {bad[0]}, for {key!r}. "
                "No weight was changed.",
                place,
                "No backward pass in this block returned it: check the code that writes or "
                "rescales .grad.",
            )
        )
