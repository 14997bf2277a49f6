"""MNIST, Fashion-MNIST, and whatever else comes as the same four IDX files.

An IDX file holds two zero bytes, a byte for the type (8 means unsigned bytes), a byte for the
number of axes, each axis's length as a big-endian 32-bit integer, and then the values.
"""

import gzip
import math
import os
import struct
import zlib
from pathlib import Path

import numpy as np

from minigrad.arguments import whole
from minigrad.datasets.dataset import Dataset


def mnist(folder: str | os.PathLike[str], max_bytes: int = 2**28) -> Dataset:
    """Read MNIST or Fashion-MNIST, as flat images with pixels in [0, 1].

    Parameters
    ----------
    folder : path
        Holds ``train-images-idx3-ubyte``, ``train-labels-idx1-ubyte``, ``t10k-images-idx3-ubyte``
        and ``t10k-labels-idx1-ubyte``. Each may be gzipped, with ``.gz`` after its name.
    max_bytes : int
        A file whose header claims more values is refused unread. The default is 256 MiB; MNIST's
        largest file has 45 MiB. The images take four times as much memory as their file.

    Examples
    --------
    With Debian's package ``dataset-fashion-mnist`` installed::

        data = mg.datasets.mnist("/usr/share/datasets/fashion-mnist")
    """
    max_bytes = whole("max_bytes", max_bytes)
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder: name the one that holds the IDX files")
    x_train, y_train = _read_examples(folder, "train", max_bytes)
    x_test, y_test = _read_examples(folder, "t10k", max_bytes)
    if x_train.shape[1:] != x_test.shape[1:]:
        raise ValueError(
            f"in {folder}, the training images have shape {x_train.shape[1:]} "
            f"but the test images have shape {x_test.shape[1:]}"
        )
    return Dataset(_scaled(x_train), y_train, _scaled(x_test), y_test, x_train.shape[1:])


def _scaled(images: np.ndarray) -> np.ndarray:
    return np.divide(images.reshape(len(images), -1), 255, dtype=np.float32)


def _read_examples(folder: Path, part: str, max_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    images = _read(_find(folder, f"{part}-images-idx3-ubyte"), 3, max_bytes)
    labels = _read(_find(folder, f"{part}-labels-idx1-ubyte"), 1, max_bytes)
    if len(images) != len(labels):
        raise ValueError(f"{folder} has {len(images)} {part} images but {len(labels)} labels")
    return images, labels.astype(np.int64)


def _find(folder: Path, name: str) -> Path:
    for stem in (name, name.replace("-idx", ".idx")):  # as the archives name their own contents
        for path in (folder / stem, folder / f"{stem}.gz"):
            if path.is_file():
                return path
    raise FileNotFoundError(f"{folder} holds neither {name} nor {name}.gz")


def _read(path: Path, axes: int, max_bytes: int) -> np.ndarray:
    """Return a file's values, having read no more than its header claims."""
    start = bytes([0, 0, 8, axes])
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            if (found := file.read(4)) != start:
                hint = "add .gz to its name" if found[:2] == b"\x1f\x8b" else "fetch it again"
                raise ValueError(
                    f"{path} starts with [{found.hex(' ')}], but an IDX file of bytes "
                    f"with {axes} axes starts with [{start.hex(' ')}]: {hint}"
                )
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            size = math.prod(shape)
            if size == 0:
                raise ValueError(f"{path} is empty: its header gives the shape {shape}")
            if size > max_bytes:
                raise ValueError(
                    f"{path} claims the shape {shape}, which is {size:,} bytes. "
                    f"The limit is {max_bytes:,}: pass a larger max_bytes if the file is sound"
                )
            values = file.read(size + 1)  # reaching the end also makes gzip test its checksum
    except (EOFError, struct.error):
        raise ValueError(f"{path} is truncated: fetch it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(
            f"{path} cannot be unzipped ({error}): fetch it again, "
            "or take .gz off its name if it is unzipped already"
        ) from None
    if len(values) != size:
        fault = f"is truncated after {len(values):,}" if len(values) < size else "holds more"
        raise ValueError(f"{path} claims {size:,} values but {fault}: fetch it again")
    return np.frombuffer(values, np.uint8).reshape(shape)
