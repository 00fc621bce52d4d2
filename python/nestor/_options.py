"""Turns a run and its keyword arguments into the library's options."""

import ctypes
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _library
from ._context import InputError

Path = str | os.PathLike[str]
Run = Path | Mapping[str, Any]

TABLE_KEYS = ("data", "inputs")
FILE_KEYS = ("model", "priors_from", "data.file", "inputs.file")
# What a mapping under `data` or `inputs` may hold, if it is a section and not a table of columns.
SECTION_KEYS = {"file", "group", "columns", "decimal", "noise", "interpolate", "cut_steps"}


def strings(words: Iterable[Path]) -> Any:
    """A list that ends with NULL."""
    encoded = [os.fsencode(word) for word in words]
    return (ctypes.c_char_p * (len(encoded) + 1))(*encoded)


def plain(value: object) -> object:
    """What JSON can write, for NumPy's and pandas's values, paths and dates."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        return dict(value)  # type: ignore[call-overload]
    for conversion in "isoformat", "tolist":
        if hasattr(value, conversion):
            return getattr(value, conversion)()
    raise InputError(f"a run file cannot hold a {type(value).__name__}")


def as_json(value: object) -> str:
    return json.dumps(value, default=plain, ensure_ascii=False)


def is_section(value: object) -> bool:
    if not isinstance(value, Mapping) or not value.keys() <= SECTION_KEYS:
        return False
    return "file" in value or all(np.ndim(item) == 0 for item in value.values())


def column_of(name: object, series: Any) -> _library.Column:
    import pandas as pd

    column = _library.Column(str(name).encode())
    if pd.api.types.is_numeric_dtype(series) and not is_large_integer(series):
        numbers = series.to_numpy(dtype=float, na_value=np.nan).copy()
        column.numbers = np.ctypeslib.as_ctypes(numbers)
    else:
        cells = (
            "" if pd.isna(cell) else cell.isoformat() if hasattr(cell, "isoformat") else str(cell)
            for cell in series
        )
        column.text = strings(cells)
    return column


def is_large_integer(series: Any) -> bool:
    """Labels such as long identifiers would merge if they were rounded to doubles."""
    return series.dtype.kind in "iu" and bool((series.abs() > 2**53).any())


def table_of(key: str, value: object) -> Any:
    """An index that has a name, or holds dates, becomes a column."""
    import pandas as pd

    try:
        frame = pd.DataFrame(value.to_dataframe() if hasattr(value, "to_dataframe") else value)
    except ValueError as error:
        raise InputError(f"`{key}` is neither a file nor a table: {error}") from error
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    if frame.empty:
        raise InputError(f"`{key}` is an empty table")
    columns = [column_of(name, series) for name, series in frame.items()]
    array = (_library.Column * len(columns))(*columns)
    return ctypes.pointer(_library.Table(len(columns), array, len(frame)))


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Spells each section's entries as dotted keys, so that they leave its other entries alone."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if key in TABLE_KEYS and value is not None and not is_section(value):
            flat[f"{key}.file"] = value
        elif isinstance(value, Mapping) and value and "." not in key:
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flat[key] = value
    return flat


def make_options(
    run: Run | None,
    settings: Mapping[str, Any],
    device: str = "auto",
    threads: int | None = None,
) -> _library.Options:
    if device not in _library.DEVICES:
        raise InputError(f"device is auto, cpu or gpu, not {device!r}")
    options = _library.Options(device=_library.DEVICES.index(device), threads=threads or 0)
    overrides = flatten(settings)
    if isinstance(run, Mapping):
        options.run_text = b"{}"
        overrides = {
            key: item for key, item in flatten(run).items() if key not in overrides
        } | overrides
    elif run is not None:
        options.run_file = os.fsencode(run)

    assignments = []
    for key, value in overrides.items():
        is_path = isinstance(value, str | os.PathLike)
        if key == "model" and isinstance(value, str) and ("\n" in value or "#include" in value):
            options.model_source = value.encode()
        elif key.endswith(".file") and key in FILE_KEYS and not is_path and value is not None:
            setattr(options, key.removesuffix(".file"), table_of(key.removesuffix(".file"), value))
        elif key in FILE_KEYS and is_path and options.run_file and os.path.exists(value):
            # The library would look beside the run file, and Python's paths start from here.
            assignments.append(f"{key}={as_json(os.path.abspath(value))}")
        else:
            assignments.append(f"{key}={as_json(value)}")
    options.set = strings(assignments)
    return options
