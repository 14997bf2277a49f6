"""Save a training run in one safetensors file, and continue the run later.

The arrays are the file's tensors, and everything else is JSON in its metadata. Nothing is pickled,
so loading a file runs no code from it. docs/checkpoints.md describes the format.
"""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.arguments import flag
from minigrad.checkpoint import files, generators
from minigrad.checkpoint.files import Arrays
from minigrad.saving import Saveable, check_state

FORMAT_VERSION = 1
_OPTIMIZER = "optimizer/"  # the model's arrays have no prefix, so PyTorch finds them by name
#: The errors that can be raised when the JSON in a file does not have the expected form.
_MISFITS = (ValueError, TypeError, KeyError, AttributeError, OverflowError)


def save(
    path: str | os.PathLike[str],
    model: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    *,
    extra: Any = None,
) -> None:
    """Write a model, an optimizer, a scheduler and the random generator's state to one file.

    An earlier file at `path` is replaced only when the new one is complete.

    Parameters
    ----------
    path : path
        The file to write. Its folder must exist.
    model : nn.Module, optional
        Its parameters and buffers are saved.
    optimizer : optional
        Its hyperparameters and its state, such as Adam's averages, are saved.
    scheduler : optional
        Its hyperparameters and its position in the schedule are saved.
    extra : optional
        Anything else that JSON can hold, such as ``{"epoch": 3}``. `load` returns it.

    Examples
    --------
    >>> import tempfile
    >>> trained, fresh = nn.Linear(2, 3), nn.Linear(2, 3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mg.save(f"{folder}/run.safetensors", model=trained, extra={"epoch": 3})
    ...     mg.load(f"{folder}/run.safetensors", model=fresh)
    {'epoch': 3}
    >>> np.array_equal(fresh.weight, trained.weight)
    True
    """
    import safetensors.numpy  # imported here, so that training works without this package

    target = _as_path(path)
    states = {part: owner.state_dict() for part, owner in _given(model, optimizer, scheduler)}
    if not states and extra is None:
        raise TypeError("there is nothing to save: write mg.save(path, model=model)")
    arrays, contents = _pack(states | generators.capture() | {"extra": extra})
    metadata = {
        "minigrad.version": str(FORMAT_VERSION),
        "minigrad.contents": contents,
        "minigrad.sha256": _checksum(arrays, contents),
    }
    files.write_atomically(target, safetensors.numpy.save(arrays, metadata))


def load(
    path: str | os.PathLike[str],
    model: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    *,
    random: bool | None = None,
    strict: bool = True,
) -> Any:
    """Load a file into a model, an optimizer and a scheduler, and return the saved `extra`.

    Everything is checked first, so after an error nothing has changed. ``mg.load(path)`` only
    returns `extra`, and changes nothing. A model stays on its device.

    Parameters
    ----------
    path : path
        A file from `save`, or a safetensors file with the weights of a PyTorch model.
    model : nn.Module, optional
        A model with the same layers and sizes as the saved one.
    optimizer : optional
        An optimizer of the same class as the saved one, over the same parameters.
    scheduler : optional
        A scheduler of the same class as the saved one.
    random : bool, optional
        Whether to restore the random generator, so that shuffling and dropout continue as in the
        saved run. By default it is restored if you load enough to continue that run: an optimizer,
        a scheduler, or a whole model that was saved without optimizer buffers. Pass False when
        you load a model only to evaluate it.
    strict : bool
        With False, the model takes the tensors whose names it has, and keeps its other values.
        Their shapes must still match.

    Raises
    ------
    ValueError
        If the file is damaged, is not a safetensors file, has a newer format, or does not fit.
    """
    path, strict = _as_path(path), flag("strict", strict)
    given = _given(model, optimizer, scheduler)
    states = _read(path, model)
    options: dict[str, dict[str, bool]] = {} if strict else {"model": {"strict": False}}
    for part, owner in given:
        if part not in states:
            raise ValueError(f"{path} holds no {part}: it was not passed to mg.save")
        try:
            if part == "model" and not strict:
                _require_a_common_name(states["model"], model.state_dict())
            check_state(owner, states[part], **options.get(part, {}))
        except _MISFITS as error:
            raise ValueError(f"{path} does not fit this {part}: {error}") from None
    if random is None and "random" in states:
        random = optimizer is not None or scheduler is not None
        if not random and model is not None and strict and not generators.needs_optimizer(states):
            # The weights are all that this run needs to continue, so this may be a resumed run.
            generators.warn_if_repeated(path, states)
            random = True
    for part, owner in given:
        owner.load_state_dict(states[part], **options.get(part, {}))
    if random and "random" in states:
        generators.restore(states)
    return states.get("extra")


def _require_a_common_name(saved: Arrays, own: Arrays) -> None:
    if own and not saved.keys() & own.keys():
        raise ValueError(
            f"nothing would be loaded. The file has names such as {list(saved)[:3]}, "
            f"and the model has names such as {list(own)[:3]}"
        )


def _as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"the path comes first, as in (path, model=model), not {type(path)}")
    path = Path(os.path.expanduser(path))
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is a folder or a device: a checkpoint needs the name of a file")
    return path


def _given(model: Any, optimizer: Any, scheduler: Any) -> list[tuple[str, Any]]:
    """Return the parts that were passed, with their names, in the order in which they load."""
    parts = [
        ("model", model, "named_parameters"),
        ("optimizer", optimizer, "config"),
        ("scheduler", scheduler, "optimizer"),
    ]
    for part, owner, mark in parts:
        if owner is not None and not (isinstance(owner, Saveable) and mark in dir(owner)):
            kind = f"{type(owner).__module__}.{type(owner).__name__}"
            raise TypeError(f"{part}= takes a minigrad {part} itself, not a {kind}")
    return [(part, owner) for part, owner, _ in parts if owner is not None]


# From state dicts to arrays and JSON, and back


def _pack(states: dict[str, Any]) -> tuple[Arrays, str]:
    """Split `states` into its arrays and JSON text. In the JSON, a name stands for each array."""
    arrays = states.get("model", {})
    if taken := [name for name in arrays if name.startswith((_OPTIMIZER, "__metadata__"))]:
        raise ValueError(
            f"the checkpoint format reserves the name {taken[0]!r}: rename that tensor"
        )
    if "model" in states:
        states["model"] = list(arrays)
    for key, state in states.get("optimizer", {}).get("state", {}).items():
        for name in state.keys() - {"step"}:
            arrays[f"{_OPTIMIZER}{key}/{name}"] = state[name]
            state[name] = f"{_OPTIMIZER}{key}/{name}"
    # safetensors copies raw memory, so it would save a transposed array in the wrong order.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return arrays, json.dumps(states, default=_plain)


def _plain(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(
        f"a {type(value).__name__} cannot be saved as JSON: "
        "use numbers, strings, lists and dicts, such as loss.item()"
    )


def _unpack(arrays: Arrays, contents: str) -> dict[str, Any]:
    states = json.loads(contents)
    if "model" in states:
        states["model"] = {name: arrays[name] for name in states["model"]}
    for state in states.get("optimizer", {}).get("state", {}).values():
        state |= {name: arrays[state[name]] for name in state.keys() - {"step"}}
    generators.check(states)
    return states


def _checksum(arrays: Arrays, contents: str) -> str:
    """Hash the contents. Safetensors has no checksum, so it cannot notice a damaged weight."""
    digest = hashlib.sha256(contents.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def _read(path: Path, model: Any) -> dict[str, Any]:
    """Return the state dict of each part in the file."""
    arrays, metadata = files.read(path)
    if not any(key.startswith("minigrad.") for key in metadata):  # the file is from PyTorch
        # Of tied weights, `save_model` stores one. Its metadata maps the other names to that one.
        tied = {name: arrays[stored] for name, stored in metadata.items() if stored in arrays}
        wanted = model.state_dict().keys() if tied and model is not None else ()
        return {"model": {name: tied[name] for name in tied if name in wanted} | arrays}
    version, contents = metadata.get("minigrad.version", ""), metadata.get("minigrad.contents", "")
    if version != str(FORMAT_VERSION):
        raise ValueError(
            f"{path} has checkpoint format {version!r}, and this minigrad reads format "
            f"{FORMAT_VERSION}: a newer format needs a newer minigrad"
        )
    if metadata.get("minigrad.sha256") != _checksum(arrays, contents):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    try:
        return _unpack(arrays, contents)
    except _MISFITS as error:
        raise ValueError(f"{path} does not follow the checkpoint format: {error!r}") from None
