"""Files that released versions wrote, and ways to spoil a copy of one."""

import shutil

import h5py
import numpy as np

from harness.program import ROOT

STORED = ROOT / "tests/stored"


def use_stored(version):
    """Copies in the files of that format, with the models and run files that made them."""
    for path in (STORED / str(version)).iterdir():
        shutil.copy(path, path.name)


def fixed_length(text):
    """Nestor's own kind of string. h5py would write a `str` with a variable length."""
    return np.array(text.encode(), dtype=f"S{len(text.encode()) + 1}")


def replace_attribute(path, group, name, value):
    with h5py.File(path, "r+") as file:
        attributes = file[group].attrs
        del attributes[name]
        attributes[name] = fixed_length(value) if isinstance(value, str) else np.atleast_1d(value)


def replace_text(path, name, text):
    with h5py.File(path, "r+") as file:
        del file[name]
        file[name] = fixed_length(text)
