"""Save a training run in one safetensors file, and take it up again.

Arrays are the file's tensors, and all else is JSON in its metadata. Nothing is pickled, so
loading a file runs no code from it. docs/checkpoints.md describes the format.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.random import generator
from minigrad.saving import Saveable, check_state

FORMAT_VERSION = 1
_OPTIMIZER = "optimizer/"  # the model's arrays have no prefix, so PyTorch finds them by name
_NUMPY_TYPES = re.compile(r"BOOL|[IU]\d+|F(16|32|64)|C64")  # as safetensors names them
_MISFITS = (ValueError, TypeError, KeyError, AttributeError, OverflowError)  # from unexpected JSON

Arrays = dict[str, np.ndarray]


def save(
    path: str | os.PathLike[str],
    model: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    *,
    extra: Any = None,
) -> None:
    """Write the given parts, and the random generator's state, to one file.

    An earlier file at `path` stays whole until the new one is complete.

    Parameters
    ----------
    path : path
    model, optimizer, scheduler : optional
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
    import safetensors.numpy  # here, so that training works from a bare checkout without it

    target = _as_path(path)
    states = {part: owner.state_dict() for part, owner in _given(model, optimizer, scheduler)}
    if not states and extra is None:
        raise TypeError("there is nothing to save: write mg.save(path, model=model)")
    arrays, contents = _pack(states | {"random": generator.bit_generator.state, "extra": extra})
    metadata = {
        "minigrad.version": str(FORMAT_VERSION),
        "minigrad.contents": contents,
        "minigrad.sha256": _checksum(arrays, contents),
    }
    _write_atomically(target, safetensors.numpy.save(arrays, metadata))


def load(
    path: str | os.PathLike[str],
    model: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    *,
    random: bool = True,
) -> Any:
    """Fill the given parts from a file, and return the `extra` that was saved with them.

    Everything is checked first: after an error, nothing has changed. The parts stay on their own
    device, wherever the file was saved.

    Parameters
    ----------
    path : path
        A file from `save`, or a safetensors file of a PyTorch model's ``state_dict()``.
    model, optimizer, scheduler : optional
        Built as the saved ones were.
    random : bool
        Whether to restore the random generator too, so that shuffling and dropout go on as they
        would have.

    Raises
    ------
    ValueError
        If the file is damaged, of another kind or a newer format, or does not fit a part.
    """
    path = _as_path(path)
    given = _given(model, optimizer, scheduler)
    states = _read(path)
    for part, owner in given:
        if part not in states:
            raise ValueError(f"{path} holds no {part}: it was not passed to mg.save")
        try:
            check_state(owner, states[part])
        except _MISFITS as error:
            raise ValueError(f"{path} does not fit this {part}: {error}") from None
    for part, owner in given:
        owner.load_state_dict(states[part])
    if random and "random" in states:
        generator.bit_generator.state = states["random"]
    return states.get("extra")


def _as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"the path comes first, as in (path, model=model), not {type(path)}")
    path = Path(os.path.expanduser(path))
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is a folder or a device: a checkpoint needs the name of a file")
    return path


def _given(model: Any, optimizer: Any, scheduler: Any) -> list[tuple[str, Any]]:
    """Name the parts that were passed, in the order in which they load."""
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
    """Take the arrays out of `states`, and leave their names in their place."""
    arrays = states.get("model", {})
    if taken := [name for name in arrays if name.startswith((_OPTIMIZER, "__metadata__"))]:
        raise ValueError(f"the checkpoint format keeps the name {taken[0]!r} for itself: rename it")
    if "model" in states:
        states["model"] = list(arrays)
    for key, state in states.get("optimizer", {}).get("state", {}).items():
        for name in state.keys() - {"step"}:
            arrays[f"{_OPTIMIZER}{key}/{name}"] = state[name]
            state[name] = f"{_OPTIMIZER}{key}/{name}"
    # safetensors copies raw memory, and would scramble a transposed array.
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
    np.random.PCG64().state = states["random"]  # a spare generator finds any fault in it
    return states


def _checksum(arrays: Arrays, contents: str) -> str:
    """Safetensors has no checksum of its own, and a damaged weight is still a number."""
    digest = hashlib.sha256(contents.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


# The file


def _write_atomically(path: Path, content: bytes) -> None:
    """Write a draft beside `path`, then rename it: a rename happens entirely or not at all."""
    target = Path(os.path.realpath(path))  # so that a link goes on pointing at the checkpoint
    draft = target.with_name(f".minigrad-{uuid.uuid4().hex}.tmp")
    try:
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave the new name on no data
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, f"nothing was saved to {path}: {error.strerror}") from None


def _read(path: Path) -> dict[str, Any]:
    """Return the file's state dicts by part."""
    arrays, metadata = _read_safetensors(path)
    if not any(key.startswith("minigrad.") for key in metadata):
        return {"model": arrays}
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


def _read_safetensors(path: Path) -> tuple[Arrays, dict[str, str]]:
    import safetensors

    with path.open("rb") as file:
        start = file.read(4)
    try:
        with safetensors.safe_open(path, framework="np") as tensors:
            names = tensors.keys()
            types = {tensors.get_slice(name).get_dtype() for name in names}
            if not (unknown := sorted(t for t in types if not _NUMPY_TYPES.fullmatch(t))):
                return {name: tensors.get_tensor(name) for name in names}, tensors.metadata() or {}
    except (safetensors.SafetensorError, ValueError) as error:
        if start == b"PK\x03\x04":
            raise ValueError(
                f"{path} is a zip archive, as torch.save and np.savez write, not a safetensors "
                "file. In PyTorch, use safetensors.torch.save_file(model.state_dict(), path)"
            ) from None
        raise ValueError(f"{path} is truncated, or not a safetensors file ({error})") from None
    raise ValueError(
        f"{path} holds {unknown[0]} numbers, which NumPy lacks: save model.float() instead"
    )
