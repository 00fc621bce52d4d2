"""A likelihood that is compiled once, and evaluated many times."""

import ctypes
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library
from ._context import Context, InputError, files_lock
from ._library import library
from ._options import Run, make_options, strings

# Points in one call of the library, for exact and for noisy likelihoods. Ctrl-C acts between calls.
EXACT_BATCH, NOISY_BATCH = 65536, 256


def close(context: Context, handle: ctypes.c_void_p) -> None:
    library.nestor_likelihood_close(handle)
    context.close()


class Compiled:
    """A NestorLikelihood, in which a fixed set of parameters can vary."""

    def __init__(self, options: _library.Options, names: Sequence[str], comm: object) -> None:
        self.context = Context(comm, polls=False)
        self.handle = ctypes.c_void_p()
        weakref.finalize(self, close, self.context, self.handle)
        with files_lock, self.context.interruptible():
            status = library.nestor_likelihood_open(
                self.context.handle, options, strings(names), self.handle
            )
        self.context.check(status)
        info = library.nestor_likelihood_info(self.handle).contents
        self.method: str = info.method.decode()
        self.particles: int = info.particles
        self.digest: bytes = info.digest
        self.names = tuple(name.decode() for name in info.name[: info.size])
        self.defaults: list[float] = info.value[: info.size]
        self.element = {name: index for index, name in enumerate(self.names)}
        fields = dict.fromkeys(name.partition("[")[0] for name in self.names)
        self.requested = [*(names or fields)]
        self.array: dict[str, list[int]] = {}  # those that vary whole
        for name, index in self.element.items():
            if "[" in name and name.partition("[")[0] in self.requested:
                self.array.setdefault(name.partition("[")[0], []).append(index)
        self.lock = threading.Lock()
        self.point = (ctypes.c_double * info.size)()
        self.result = (ctypes.c_double * 1)()

    def at_point(self, values: Sequence[float]) -> float:
        with self.lock:
            self.point[:] = values
            status = library.nestor_likelihood_evaluate(self.handle, 1, self.point, self.result)
            if status:
                self.context.check(status)
            return float(self.result[0])

    def at_points(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        points = np.ascontiguousarray(values).reshape(-1, len(self.names))
        result = np.empty(len(points))
        batch = NOISY_BATCH if self.particles else EXACT_BATCH
        for first in range(0, len(points), batch):
            part = points[first : first + batch]
            with self.lock:
                self.context.check(
                    library.nestor_likelihood_evaluate(
                        self.handle, len(part), part.ctypes.data, result[first:].ctypes.data
                    )
                )
        return result.reshape(values.shape[:-1])


class Likelihood:
    """The log likelihood of a run's data, as a function of its model's parameters.

    Call it with a dict. A parameter that is left out takes its value in the run file, and arrays
    give an array. It also takes an array whose last axis follows `names`, as optimisers and
    samplers give. An impossible point gives -inf.

    `names` are by default the parameters that have priors, or all if none has. The filter is the
    one that `filter` would use. Other keywords override the run file.
    """

    def __init__(
        self,
        run: Run,
        /,
        *,
        names: str | Sequence[str] = (),
        device: str = "auto",
        threads: int | None = None,
        comm: Any = None,
        **settings: Any,
    ) -> None:
        names = [names] if isinstance(names, str) else list(names)
        self._options = make_options(run, settings, device, threads, comm)
        self._comm = comm
        self._compiled = compiled = Compiled(self._options, names, comm)
        elements = (compiled.array.get(name) or [compiled.element[name]] for name in names)
        self.names = tuple(compiled.names[i] for part in elements for i in part) or compiled.names
        if len(set(self.names)) < len(self.names):
            raise InputError(f"`names` has a parameter twice: {self.names}")

    def __reduce__(self) -> NoReturn:
        # Copies would repeat one another's random numbers.
        raise TypeError(
            "a Likelihood cannot be copied; open one in each process, with its own seed"
        )

    @property
    def method(self) -> str:
        """As in filter.method, or "exact" if nothing random is hidden."""
        return self._compiled.method

    @property
    def particles(self) -> int:
        """0 if the likelihood has no Monte Carlo error."""
        return self._compiled.particles

    def __call__(self, parameters: Mapping[str, ArrayLike] | ArrayLike) -> Any:
        by_name = parameters if isinstance(parameters, dict) else self._by_name(parameters)
        compiled = self._compiled
        values: list[Any] = compiled.defaults.copy()
        for name, value in by_name.items():
            index = compiled.element.get(name)
            if index is None or not isinstance(value, float | int):
                return self._broadcast(by_name)
            values[index] = value
        return compiled.at_point(values)

    def _by_name(self, parameters: Any) -> dict[str, Any]:
        if hasattr(parameters, "keys") and all(isinstance(key, str) for key in dict(parameters)):
            return dict(parameters)
        array = np.asarray(parameters, dtype=float)
        if array.shape[-1:] != (len(self.names),):
            raise InputError(f"the last axis must follow {self.names}; the shape is {array.shape}")
        columns = array.tolist() if array.ndim == 1 else np.moveaxis(array, -1, 0)
        return dict(zip(self.names, columns, strict=True))

    def _broadcast(self, by_name: Mapping[str, Any]) -> Any:
        compiled = self._compiled
        new = [name for name in by_name if name not in compiled.element | compiled.array]
        if new:
            # A known parameter is a constant of the compiled model.
            compiled = Compiled(self._options, [*compiled.requested, *new], self._comm)
            if compiled.digest != self._compiled.digest:
                raise InputError(
                    f"to vary {new}, the run's files are read again, but they have changed; "
                    "open a new Likelihood"
                )
            self._compiled = compiled
        columns: list[Any] = compiled.defaults.copy()
        for name, value in by_name.items():
            array = np.asarray(value, dtype=float)
            if name in compiled.element:
                columns[compiled.element[name]] = array
                continue
            indices = compiled.array[name]
            if array.ndim > 0 and array.shape[-1] != len(indices):
                raise InputError(f"the last axis of '{name}' must have {len(indices)} values")
            for position, index in enumerate(indices):
                columns[index] = array[..., position] if array.ndim > 0 else array
        values = np.stack(np.broadcast_arrays(*columns), axis=-1)
        return (
            compiled.at_point(values.tolist()) if values.ndim == 1 else compiled.at_points(values)
        )
