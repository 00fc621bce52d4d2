"""Writes a test's inputs, and reads its results."""

import textwrap
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness.program import ROOT


def write(path, text):
    """Drops the indentation and the first line break of a triple-quoted string."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text).removeprefix("\n"))


def edit(path, old, new, *, into=None):
    """Replaces the first `old`, which must be there."""
    text = Path(path).read_text()
    assert old in text, f"{path} has no {old!r}"
    Path(into or path).write_text(text.replace(old, new, 1))


def dataset(path, name, *, missing=False):
    """A dataset that is not empty. It may hold NaN or infinity only if `missing` is set."""
    with h5py.File(path) as file:
        values = file[name][()]
    assert np.size(values) > 0, f"{name} is empty"
    if not missing and np.asarray(values).dtype.kind == "f":
        assert np.isfinite(values).all(), f"{name} is not finite"
    return values


def attribute(path, group, name):
    with h5py.File(path) as file:
        value = file[group].attrs[name]
    return value.decode() if isinstance(value, bytes) else value


def table(path):
    """The columns of a CSV file of numbers, by name, with NaN for a blank."""
    names = Path(path).read_text().partition("\n")[0].split(",")
    values = np.genfromtxt(path, delimiter=",", skip_header=1).reshape(-1, len(names))
    assert len(values) > 0, f"{path} has no rows"
    return dict(zip(names, values.T, strict=True))


def use_shared_data():
    """Links the public data sets that the project may not carry, or skips the test."""
    paths = list(ROOT.glob("../shared/data/*.csv"))
    if not paths:
        pytest.skip("../shared/data is absent")
    for path in paths:
        Path(path.name).symlink_to(path)
