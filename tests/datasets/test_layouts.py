"""The folders and file names in which MNIST and its relatives are downloaded."""

import gzip

import numpy as np
import pytest

from minigrad.datasets import mnist
from tests.datasets.idx_files import ARRAYS, TEST_LABELS, TRAIN_IMAGES, encode


def write(root, *patterns, first_label=2):
    """Write the tiny data set once for each pattern, which says where a file of each name goes."""
    for pattern in patterns:
        for name, array in ARRAYS.items():
            if name.startswith("train-labels"):
                array = np.array([first_label, *array[1:]])
            if "emnist-" in pattern:
                name = name.replace("t10k", "test")
                array = array.transpose(0, 2, 1) if array.ndim == 3 else array
            path = root / pattern.format(name=name, dotted=name.replace("-idx", ".idx"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(encode(array)) if ".gz" in pattern else encode(array))


LAYOUTS = {
    "torchvision": ["MNIST/raw/{name}", "MNIST/raw/{name}.gz"],
    "kaggle": ["{name}/{name}", "{dotted}"],
    "kaggle, unzipped into a folder": ["archive/{name}/{name}", "archive/{dotted}"],
    "each file unzipped into a folder": ["{name}/{dotted}"],
    "zipped on a mac": ["mnist/{name}", "__MACOSX/mnist/._{name}"],
    "emnist": ["emnist-digits-{name}.gz"],
    "emnist from kaggle": ["emnist_source_files/emnist-balanced-{name}"],
    "emnist from torchvision": ["EMNIST/raw/gzip/emnist-mnist-{name}.gz"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_upright_images(tmp_path, layout):
    write(tmp_path / "data [1]", *LAYOUTS[layout])
    data = mnist(tmp_path / "data [1]")
    images = data.x_train.reshape(-1, *data.image_shape)
    np.testing.assert_allclose(images, ARRAYS[TRAIN_IMAGES] / 255, 1e-7)
    assert data.y_train.tolist() == [2, 0, 1, 2] and data.y_test.tolist() == [1, 0]


@pytest.mark.parametrize(
    "patterns",
    [
        ["FashionMNIST/raw/{name}", "MNIST/raw/{name}"],
        ["emnist-digits-{name}", "emnist-letters-{name}.gz"],
        ["EMNIST/raw/gzip/emnist-mnist-{name}", "archive/{name}/{name}"],
    ],
)
def test_several_data_sets_are_listed_and_each_listed_path_reads_its_own(tmp_path, patterns):
    for label, pattern in enumerate(patterns):
        write(tmp_path, pattern, first_label=label)
    with pytest.raises(ValueError, match="holds 2 data sets") as error:
        mnist(tmp_path)
    choices = str(error.value).splitlines()[1:]
    assert [mnist(choice).y_train[0] for choice in choices] == [0, 1]


def test_mnist_in_the_folder_itself_comes_before_any_other_data_set(tmp_path):
    write(tmp_path, "{name}", first_label=7)
    write(tmp_path, "fashion/{name}", "emnist-digits-{name}")
    assert mnist(tmp_path).y_train[0] == 7


def test_a_missing_file_is_not_taken_from_another_data_set(tmp_path):
    write(tmp_path, "{name}", "fashion/{name}")
    (tmp_path / TEST_LABELS).unlink()
    with pytest.raises(FileNotFoundError, match=TEST_LABELS):
        mnist(tmp_path)


def test_an_archive_is_refused_with_advice(tmp_path):
    (tmp_path / "archive.zip").touch()
    with pytest.raises(FileNotFoundError, match="Unpack"):
        mnist(tmp_path / "archive.zip")


@pytest.mark.parametrize("folder", ["~/~data.1", "~data.1"])
def test_a_tilde_is_the_home_folder_only_where_it_names_one(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    write(tmp_path, "~data.1/{name}")
    assert mnist(folder).y_test.tolist() == [1, 0]
