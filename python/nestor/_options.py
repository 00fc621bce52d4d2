"""Turns a run and its keyword arguments into the library's options."""

import ctypes
import datetime
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _library
from ._context import InputError
from ._result import Result

Path = str | os.PathLike[str]
Run = Path | Mapping[str, Any]

TABLE_KEYS = ("data", "inputs")
FILE_KEYS = ("model", "priors_from", "data.file", "inputs.file")
# What a mapping under `data` or `inputs` may hold, if it is a section and not a table of columns.
SECTION_KEYS = {"file", "group", "columns", "decimal", "noise", "interpolate", "cut_steps"}
# Each of these is one value, whether it is written as a dict or not.
WHOLE_VALUES = re.compile(r"actions\..+|grid\..+\.boundary|(data|inputs)\.file")
HAS_NO_UNIT = "is a timedelta; divide it by the model's unit of time, such as pd.Timedelta(days=1)"


def strings(words: Iterable[Path]) -> Any:
    """A list that ends with NULL."""
    encoded = [os.fsencode(word) for word in words]
    return (ctypes.c_char_p * (len(encoded) + 1))(*encoded)


def plain(value: Any) -> object:
    """What JSON can write, for the values of NumPy, pandas and xarray, paths and dates."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "keys"):
        return dict(value)
    if hasattr(value, "__array__"):
        value = np.asarray(value)
        if value.dtype.kind != "m":
            return (
                np.datetime_as_string(value).tolist() if value.dtype.kind == "M" else value.tolist()
            )
    if isinstance(value, np.ndarray | datetime.timedelta):
        raise InputError(f"a setting {HAS_NO_UNIT}")
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise InputError(f"a run file cannot hold a {type(value).__name__}")


def as_json(value: object) -> str:
    return json.dumps(value, default=plain, ensure_ascii=False)


def is_section(value: object) -> bool:
    if not isinstance(value, Mapping):
        return False
    if "file" in value:
        return isinstance(value["file"], Mapping) or np.ndim(value["file"]) != 1
    return value.keys() <= SECTION_KEYS and all(np.ndim(item) == 0 for item in value.values())


def column_of(name: object, series: Any) -> _library.Column:
    import pandas as pd

    if series.dtype.kind == "m":
        raise InputError(f"the column '{name}' {HAS_NO_UNIT}")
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


def holds_times(index: Any) -> bool:
    """Whole numbers do not count, since they may be the row numbers of a larger frame."""
    if index.inferred_type == "string":
        return bool(index.str.match(r"\d{4}-\d\d-\d\d").all())
    return index.inferred_type.startswith(
        ("date", "timedelta", "period", "floating", "mixed-integer-float")
    )


def table_of(key: str, value: object) -> Any:
    """Each level of the index that has a name, or holds times, becomes a column."""
    import pandas as pd

    try:
        frame = pd.DataFrame(value.to_dataframe() if hasattr(value, "to_dataframe") else value)
    except ValueError as error:
        raise InputError(f"`{key}` is neither a file nor a table: {error}") from error
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    names = [
        "time" if name is None and holds_times(frame.index.get_level_values(level)) else name
        for level, name in enumerate(frame.index.names)
    ]
    frame = frame.set_axis(frame.index.set_names(names))
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    if frame.empty:
        raise InputError(f"`{key}` is an empty table")
    columns = [column_of(name, series) for name, series in frame.items()]
    array = (_library.Column * len(columns))(*columns)
    return ctypes.pointer(_library.Table(len(columns), array, len(frame)))


def join_elements(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Turns "w[0]" and "w[1]", as a summary names them, into the list that a run file has for w."""
    joined = {str(name): value for name, value in parameters.items()}
    for name in [name.removesuffix("[0]") for name in joined if name.endswith("[0]")]:
        joined[name] = []
        while (element := f"{name}[{len(joined[name])}]") in joined:
            joined[name].append(joined.pop(element))
    return joined


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Spells the entries of sections as dotted keys, so that they leave other entries alone."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if key in TABLE_KEYS and value is not None and not is_section(value):
            flat[f"{key}.file"] = value
        elif hasattr(value, "keys") and not WHOLE_VALUES.fullmatch(key):
            entries = join_elements(dict(value)) if key == "parameters" else dict(value)
            flat |= flatten(entries, f"{key}.")
        else:
            flat[key] = value
    return flat


def as_on_root(values: Mapping[str, Any], comm: Any) -> dict[str, Any]:
    """Each rank has its own copy of a result's file, and the library reads the first rank's."""
    own = {key: os.fspath(value) for key, value in values.items() if isinstance(value, Result)}
    paths = own if comm is None else comm.bcast(own)
    return {**values, **{key: paths.get(key, path) for key, path in own.items()}}


@contextmanager
def failing_together(comm: Any) -> Iterator[None]:
    """An error on one rank is raised on all, since the others would wait for it for ever."""
    own = None
    try:
        yield
    except Exception as error:
        own = error
    reasons = [] if comm is None else comm.allgather(own and str(own))
    if own is not None:
        raise own
    for rank, reason in enumerate(reasons):
        if reason is not None:
            raise InputError(f"on rank {rank}: {reason}")


def set_overrides(options: _library.Options, overrides: Mapping[str, Any]) -> None:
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


def make_options(
    run: Run | None,
    settings: Mapping[str, Any],
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
) -> _library.Options:
    with failing_together(comm):
        overrides = flatten(settings)
        if isinstance(run, Mapping):
            overrides = {
                key: item for key, item in flatten(run).items() if key not in overrides
            } | overrides
    overrides = as_on_root(overrides, comm)
    with failing_together(comm):
        if device not in _library.DEVICES:
            raise InputError(f"device is auto, cpu or gpu, not {device!r}")
        options = _library.Options(device=_library.DEVICES.index(device), threads=threads or 0)
        if isinstance(run, Mapping):
            options.run_text = b"{}"
        elif run is not None:
            options.run_file = os.fsencode(run)
        set_overrides(options, overrides)
    return options
