"""What a command returns."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex

from ._context import NestorError, files_lock

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def remove_folder(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)


def version_of(path: Path) -> tuple[int, int] | None:
    """Changes when the file is replaced."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def label_rows(dataset: "xr.Dataset") -> "xr.Dataset":
    """Indexes each row by its series and its time. The file has all series along `time`."""
    labels = dataset["series"].values[dataset["series_index"].values.astype(int)]
    rows = dataset.drop_vars(["series", "series_index", "time"]).rename_dims(time="row")
    rows = rows.assign_coords(series=("row", labels), time=("row", dataset["time"].values))
    return rows.set_index(row=["series", "time"])


def unpickle(summary: dict[str, Any], table: str, contents: bytes) -> "Result":
    folder = Path(tempfile.mkdtemp(prefix="nestor-"))
    path = folder / Path(summary["output"]).name
    path.write_bytes(contents)
    return Result(summary | {"output": str(path)}, table, folder)


def load(path: str | os.PathLike[str]) -> "Result":
    """Opens the file of an earlier command. Files do not hold the summary."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {os.fspath(path)}")
    return Result({"output": os.fspath(path)}, f"Result in {os.fspath(path)}")


class Result(os.PathLike[str]):
    """A command's summary, and the file that it wrote.

    Each group of the file is an attribute, such as `posterior` or `states`, and opens as an xarray
    Dataset. A result can stand for its file, as in `priors_from=fit` or `policy=trained`.
    """

    def __init__(self, summary: dict[str, Any], table: str, temporary: Path | None = None) -> None:
        self.summary = summary
        self._table = table
        self._path = Path(summary["output"]).absolute() if "output" in summary else None
        self._version = self._path and version_of(self._path)
        self._is_temporary = temporary is not None
        if temporary is not None:
            weakref.finalize(self, remove_folder, temporary, os.getpid())

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self._is_temporary:
            return unpickle, (self.summary, self._table, self.path.read_bytes())
        return super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return self._table.rstrip()

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path:
        """The file. Unless the command was given `output`, it lasts only as long as this object."""
        if self._path is None:
            raise AttributeError("this command wrote no file")
        if version_of(self._path) != self._version:
            raise NestorError(
                f"{self._path} has been replaced or removed since this result was made"
            )
        return self._path

    @property
    def groups(self) -> list[str]:
        """The paths of the file's groups, such as "posterior" or "baselines/random"."""
        import h5py

        if self._path is None or not h5py.is_hdf5(self.path):
            return []
        names: list[str] = []
        with files_lock, h5py.File(self._path, locking=False) as file:
            file.visit(names.append)
            return [name for name in names if isinstance(file[name], h5py.Group)]

    def __getitem__(self, group: str) -> "xr.Dataset":
        import xarray as xr

        if group not in self.groups:
            raise KeyError(f"this result has no group '{group}'; it has {self.groups}")
        with files_lock:
            dataset: xr.Dataset = xr.load_dataset(self.path, engine="h5netcdf", group=group)
        labels = {name: axis for name, axis in dataset.coords.items() if axis.dtype.kind == "S"}
        dataset = dataset.assign_coords(
            {name: axis.str.decode("utf-8") for name, axis in labels.items()}
        )
        return label_rows(dataset) if "series_index" in dataset else dataset

    def __getattr__(self, name: str) -> "xr.Dataset":
        if name.startswith("_") or name == "path":
            raise AttributeError(f"this result has no {name}")
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(error.args[0]) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in self.groups if "/" not in name)]

    def to_arviz(self) -> Any:
        """A Bayesian fit, as ArviZ takes it: an InferenceData, or from ArviZ 1.0 a DataTree."""
        import arviz

        groups = {"posterior": self["posterior"]}
        groups |= {name: self[name] for name in ("observed_data",) if name in self.groups}
        if arviz.__version__.startswith("0."):
            return arviz.InferenceData(**groups)
        import xarray as xr

        return xr.DataTree.from_dict(groups)

    def to_pandas(self) -> "pd.DataFrame":
        """The table that `simulate` or `export` wrote."""
        import pandas as pd

        if self.path.suffix != ".csv":
            raise ValueError("only a CSV result is a table; for a group, use .to_dataframe()")
        return pd.read_csv(self.path, float_precision="round_trip")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copies the file, which then serves as one that the program wrote."""
        draft = Path(f"{os.fspath(path)}.part-{os.getpid()}")
        try:
            shutil.copyfile(self.path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
