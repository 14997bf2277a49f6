"""`explain`, the block within which a thread is watched."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from minigrad import observers
from minigrad.diagnosis.watcher import Watcher


@contextlib.contextmanager
def explain() -> Iterator[None]:
    """Watch the training code in a ``with`` block, and report its faults with file and line.

    The op that first makes a NaN or an infinity, forward or backward, raises `FloatingPointError`.
    Each of these gives one `ExplainWarning`:

    - a step on gradients that were not zeroed, or with no backward pass before it;
    - a parameter that the loss never reaches, or that no optimizer holds (when the block ends);
    - probabilities passed where logits belong;
    - shape ``(N, 1)`` broadcast against ``(N,)``;
    - a loss summed over steps with its graph attached.

    Watching changes no result, but takes time. Only the thread that enters the block is watched,
    and a block inside another adds nothing.

    Examples
    --------
    >>> x = mg.Tensor([4.0, -1.0])
    >>> with mg.explain():
    ...     y = mg.log(x)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    FloatingPointError: log made nan at index (1,), from the input -1...
    """
    if observers.find(Watcher) is not None:
        yield
        return
    with observers.observing(Watcher()) as watcher:
        try:
            yield
        except KeyboardInterrupt:  # how a student ends a run that is not learning
            watcher.conclude()
            raise
        else:
            watcher.conclude()
        finally:
            watcher.leave()
