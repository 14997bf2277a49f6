"""Data-parallel training over MPI: ``mpiexec -n 2 python train.py``.

Every process, or *rank*, holds the whole model and finds the gradient on its share of a batch.
The ranks then combine their gradients and all take the same step, so their weights stay equal.
"""

from __future__ import annotations

import atexit
import functools
import os
import sys
import time
from typing import Any

import numpy as np

from minigrad import optim
from minigrad.arguments import whole
from minigrad.devices import to_host
from minigrad.optim.parameter_map import active_params

__all__ = ["DataParallel", "rank", "scatter", "size"]


def rank() -> int:
    """Return this process's number, counted from 0."""
    return _world().rank


def size() -> int:
    """Return the number of processes: 1 without ``mpiexec``."""
    return _world().size


def scatter(*arrays: Any) -> Any:
    """Split the rows of rank 0's arrays between the ranks, and return this rank's share of each.

    Every row is used exactly once, even if the ranks have shuffled differently.
    """
    if len({len(array) for array in arrays}) != 1:
        raise ValueError(f"scatter needs arrays of one length, not {[len(a) for a in arrays]}")
    _meet("scatters a batch")
    shares = zip(*(np.array_split(to_host(array), size()) for array in arrays), strict=True)
    share = _world().scatter(list(shares) if rank() == 0 else None)
    return share if len(share) > 1 else share[0]


class DataParallel:
    """Make an optimizer step on the gradients of all ranks, starting from rank 0's weights.

    Parameters
    ----------
    optimizer : optim.Optimizer
        It stays available as ``.optimizer``: give that to a scheduler or to `mg.save`.
    reduce : "mean" or "sum"
        How the gradients are combined. The penalty is added afterwards, and so only once.

    Examples
    --------
    ::

        opt = distributed.DataParallel(optim.Adam(model.parameters()))
        for batch in mg.batches(data.x_train, data.y_train, size=64, shuffle=True):
            x, y = distributed.scatter(*batch)
            opt.zero_grad()
            nn.cross_entropy(model(x), y).backward()
            opt.step(samples=len(x))
    """

    __slots__ = ("_reduce", "optimizer")  # so `opt.lr = ...` raises, instead of doing nothing

    def __init__(self, optimizer: optim.Optimizer, reduce: str = "mean") -> None:
        if not isinstance(optimizer, optim.Optimizer):
            raise TypeError(f"DataParallel wraps a first-order optimizer, not {type(optimizer)}")
        if reduce not in ("mean", "sum"):
            raise ValueError(f"reduce must be 'mean' or 'sum', not {reduce!r}")
        self.optimizer, self._reduce = optimizer, reduce
        weights = {key: to_host(entry.data) for key, entry in optimizer.items()}  # frozen ones too
        _meet(f"starts {type(optimizer).__name__} with reduce={reduce!r} on {_describe(weights)}")
        weights, state = _world().bcast((weights, optimizer.state_dict()))
        optimizer.load_state_dict(state)
        for key, values in weights.items():
            optimizer[key].data = values

    def zero_grad(self) -> None:
        """Set this rank's gradients to zero."""
        self.optimizer.zero_grad()

    def combine_gradients(self, *, samples: int | None = None) -> None:
        """Replace each `.grad` by the mean or the sum over all ranks, in one all-reduce.

        The mean needs `samples`, the number of examples that this rank's loss averages over:
        Σᵣ nᵣ·gᵣ / Σᵣ nᵣ is the gradient on the whole batch, however unevenly it was split.
        """
        mean = self._reduce == "mean"
        if mean:
            samples = whole("samples=len(x), the number of this rank's rows,", samples, least=0)
        params = active_params(self.optimizer)
        grads = {key: to_host(param.grad) for key, param in params.items()}
        counts = _meet(f"combines the gradients of {_describe(grads)}", samples)
        if mean and not any(counts):
            raise ValueError("every rank has samples=0, so there is no mean gradient")
        if not grads:
            return
        local = np.concatenate([grad.ravel() for grad in grads.values()])
        if samples == 0:
            local[:] = 0  # a mean over no rows is NaN, which a weight of 0 would not remove
        elif mean:
            local *= counts[rank()] / sum(counts)
        combined = np.empty_like(local)
        _world().Allreduce(local, combined)
        pieces = np.split(combined, np.cumsum([grad.size for grad in grads.values()])[:-1])
        for (key, param), piece in zip(params.items(), pieces, strict=True):
            param.grad = piece.reshape(grads[key].shape)

    def step(self, *, samples: int | None = None) -> None:
        """Call `combine_gradients`, then take the optimizer's step."""
        self.combine_gradients(samples=samples)
        self.optimizer.step()


def _describe(arrays: dict[str, np.ndarray]) -> str:
    return ", ".join(f"{key}: {a.dtype.char}{list(a.shape)}" for key, a in arrays.items())


def _meet(activity: str, value: Any = None) -> list[Any]:
    """Gather each rank's `value`, and end the job unless all are about to do the same thing.

    MPI checks nothing: it would wait for ever for a rank that has left its loop.
    """
    activities, values = zip(*_world().allgather((activity, value)), strict=True)
    if len(set(activities)) > 1:
        told = "; ".join(f"rank {r} {doing}" for r, doing in enumerate(activities))
        print(f"The ranks are out of step: {told}", file=sys.stderr)
        _abort()
    return list(values)


def _abort() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(1)  # on Abort, mpiexec drops whatever output it has not yet passed on
    _world().Abort(1)


@functools.cache
def _world() -> Any:
    """Start MPI, and see to it that a rank which fails or leaves early ends the whole job."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            "minigrad.distributed needs mpi4py and an MPI library. "
            "In a checkout of minigrad, run `pip install '.[mpi]' mpich`."
        ) from error
    world, report = MPI.COMM_WORLD.Dup(), sys.excepthook

    def report_and_abort(*error: Any) -> None:
        report(*error)
        _abort()

    if world.size > 1:
        sys.excepthook = report_and_abort
        atexit.register(lambda: MPI.Is_finalized() or _meet("has exited"))
    return world


# Launchers set one of these. If a rank failed before it had started MPI, the others would hang.
if "PMI_RANK" in os.environ or "PMIX_RANK" in os.environ:
    _world()
