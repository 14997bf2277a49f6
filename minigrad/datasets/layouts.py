"""Find the four files of MNIST or EMNIST, in the folders that downloads put them in."""

import re
from pathlib import Path

#: The training images, the training labels, the test images and the test labels.
MNIST_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
DEPTH = 3  # the deepest layout is torchvision's EMNIST/raw/gzip

# EMNIST puts a prefix such as "emnist-letters-" before each name. Some programs that unzip MNIST
# write a dot before "idx".
_NAME = re.compile(
    r"(?P<prefix>emnist-[a-z]+-|)(train|t10k|test)-(images[-.]idx3|labels[-.]idx1)-ubyte(\.gz)?"
)

#: What tells one data set from another: its folder, and the prefix of its files' names.
Place = tuple[Path, str]


def find(path: Path) -> list[Path]:
    """Return the four files of one data set, in the order of `MNIST_NAMES`.

    `path` is a folder in or below which the files are, or it is one of the files.
    """
    if path.is_dir():
        found = _search(path)
        place = _only_place(path, found)
    elif path.is_file() and _NAME.fullmatch(path.name):
        place = _place(path)
        found = _search(place[0])
    else:
        raise FileNotFoundError(
            f"{path} is not a folder, or a file with a name such as {MNIST_NAMES[0]}. "
            "Give the folder that holds the IDX files. Unpack a zip archive first"
        )
    folder, prefix = place
    files = found.get(place, {})
    names = [prefix + name.replace("t10k", "test") if prefix else name for name in MNIST_NAMES]
    for name in names:
        if name not in files:
            raise FileNotFoundError(f"{folder} holds neither {name} nor {name}.gz")
    return [files[name] for name in names]


def _search(folder: Path) -> dict[Place, dict[str, Path]]:
    """List the data sets in and below `folder`, each with its files under their usual names."""
    found: dict[Place, dict[str, Path]] = {}
    for depth in range(DEPTH + 1):
        # In sorted order, an unzipped file comes before its gzipped copy, and so is the one used.
        for path in sorted(folder.glob("*/" * depth + "*-ubyte*")):
            if _NAME.fullmatch(path.name) and path.is_file():
                name = path.name.removesuffix(".gz").replace(".idx", "-idx")
                found.setdefault(_place(path), {}).setdefault(name, path)
        if found.get((folder, ""), {}).keys() >= set(MNIST_NAMES):
            break
    return found


def _place(file: Path) -> Place:
    # Kaggle puts each file into a folder of its own, which has the name of the file.
    folder = file.parent.parent if _NAME.fullmatch(file.parent.name) else file.parent
    return folder, _NAME.sub(r"\g<prefix>", file.name)


def _only_place(folder: Path, found: dict[Place, dict[str, Path]]) -> Place:
    """Choose MNIST's files in `folder` itself, or else the only data set that was found."""
    if not found or (folder, "") in found:
        return folder, ""
    if len(found) > 1:
        choices = sorted(str(files[max(files)]) for files in found.values())
        raise ValueError(
            f"{folder} holds {len(found)} data sets. To choose one, give one of these paths "
            "instead of the folder:\n" + "\n".join(choices)
        )
    return next(iter(found))
