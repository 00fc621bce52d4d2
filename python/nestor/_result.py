"""What a command returns."""

import os
import shutil
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._context import files_lock

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def remove_folder(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)


class Result(os.PathLike[str]):
    """A command's summary, and the file that it wrote.

    Each group of the file is an attribute, such as `posterior` or `states`, and opens as an xarray
    Dataset. A result can stand for its file, as in `priors_from=fit` or `policy=trained`.
    """

    def __init__(self, summary: dict[str, Any], table: str, temporary: Path | None = None) -> None:
        self.summary = summary
        self._table = table
        self._path = Path(summary["output"]).absolute() if "output" in summary else None
        if temporary is not None:
            weakref.finalize(self, remove_folder, temporary, os.getpid())

    def __repr__(self) -> str:
        return self._table.rstrip()

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path:
        """The file. Unless the command was given `output`, it lasts only as long as this object."""
        if self._path is None:
            raise AttributeError("this command wrote no file")
        return self._path

    @property
    def groups(self) -> list[str]:
        """The paths of the file's groups, such as "posterior" or "baselines/random"."""
        import h5py

        if self._path is None or not h5py.is_hdf5(self._path):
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
        return dataset.assign_coords(
            {name: axis.str.decode("utf-8") for name, axis in labels.items()}
        )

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
