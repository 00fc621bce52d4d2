"""The program's commands, as functions."""

import json
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Protocol

from . import _library, _options
from ._context import Context, ConvergenceWarning, InputError, decode, files_lock
from ._library import library
from ._options import Run, as_on_root, failing_together, make_options, strings
from ._result import Result


def is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def call(
    name: str,
    options: _library.Options,
    comm: Any = None,
    progress: bool | None = None,
    depth: int = 1,
) -> tuple[dict[str, Any], str]:
    """Returns the summary, as JSON and as a table. `depth` frames lie between it and the user's."""
    shows_progress = is_interactive() if progress is None else progress
    with files_lock, closing(Context(comm, shows_progress)) as context:
        with context.interruptible():
            status = getattr(library, f"nestor_{name}")(context.handle, options)
        context.check(status)
        summary = json.loads(decode(library.nestor_summary_json(context.handle)))
        table = decode(library.nestor_summary(context.handle))
    if status == _library.UNCONVERGED:
        warnings.warn(summary.get("doubt", table), ConvergenceWarning, stacklevel=depth + 2)
    return summary, table


def call_with_temporary_output(
    name: str,
    options: _library.Options,
    comm: Any,
    progress: bool | None,
) -> Result:
    """Each rank's result has its own copy, so that none depends on how long another keeps it."""
    file = f"{name}.csv" if name == "simulate" else f"{name}.h5"
    with ExitStack() as unless_kept, ExitStack() as on_return:
        own = folder = tempfile.mkdtemp(prefix="nestor-")
        unless_kept.callback(shutil.rmtree, own, ignore_errors=True)
        if comm is not None and comm.size > 1:
            # The ranks need a folder that they all see, which a node's own /tmp is not.
            if comm.rank == 0:
                shared = tempfile.TemporaryDirectory(prefix=".nestor-", dir=os.getcwd())
                folder = on_return.enter_context(shared)
            folder = comm.bcast(folder)
        path = Path(folder, file)
        options.output = os.fsencode(path)
        summary, table = call(name, options, comm, progress, depth=2)
        if folder != own:
            summary["output"] = shutil.copy(path, own)
            comm.barrier()
        unless_kept.pop_all()
    return Result(summary, table.replace(f"Wrote {path} in", "Took"), Path(own))


class Command(Protocol):
    def __call__(
        self,
        run: Run,
        /,
        *,
        output: _options.Path | None = None,
        force: bool = False,
        policy: _options.Path | None = None,
        design: _options.Path | None = None,
        device: str = "auto",
        threads: int | None = None,
        petsc: Sequence[str] = (),
        comm: Any = None,
        progress: bool | None = None,
        **settings: Any,
    ) -> Result: ...


ARGUMENTS = """

`run` is a run file's path, or a dict with the same keys. Any other keyword overrides that key of
the run file: `data` and `inputs` may be tables, and `model` may be C source. With `output`, the
result is kept in that file, and an interrupted run resumes from its checkpoint. `comm` is an mpi4py
communicator, all of whose ranks must make the same call.
"""


def command(name: str, purpose: str) -> Command:
    def run_command(
        run: Run,
        /,
        *,
        output: _options.Path | None = None,
        force: bool = False,
        policy: _options.Path | None = None,
        design: _options.Path | None = None,
        device: str = "auto",
        threads: int | None = None,
        petsc: Sequence[str] = (),
        comm: Any = None,
        progress: bool | None = None,
        **settings: Any,
    ) -> Result:
        options = make_options(run, settings, device, threads, comm)
        actors = as_on_root({"policy": policy, "design": design}, comm)
        with failing_together(comm):
            for key, path in actors.items():
                if path is not None and name not in ("evaluate", "simulate"):
                    raise TypeError(f"{name}() takes no {key}")
                setattr(options, key, None if path is None else os.fsencode(path))
            options.force = force
            options.petsc = strings(petsc.split() if isinstance(petsc, str) else petsc)
            options.output = None if output is None else os.fsencode(output)
        if comm is not None and len(set(comm.allgather(output is None))) > 1:
            raise InputError("give every rank the same `output`; they write one file together")
        if output is None:
            return call_with_temporary_output(name, options, comm, progress)
        return Result(*call(name, options, comm, progress))

    run_command.__name__ = run_command.__qualname__ = name
    run_command.__doc__ = purpose + ARGUMENTS
    return run_command


train = command("train", "Learns a policy for design or control.")
evaluate = command("evaluate", "Scores `policy` or `design`, if one is given, and the baselines.")
simulate = command("simulate", "Draws episodes, under `policy`, `design` or random actions.")
filter = command("filter", "Estimates the states and the likelihood from data, and forecasts.")
smooth = command("smooth", "Estimates the states in the light of all the data.")
fit = command("fit", "Estimates the parameters from data.")
score = command("score", "Estimates the score and the observed information.")
solve = command("solve", "Solves a PDE, with error bars.")


def check(
    run: Run,
    /,
    *,
    target: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
    **settings: Any,
) -> Result:
    """Compiles and validates a run, and says which commands and methods its model admits."""
    options = make_options(run, settings, device, threads, comm)
    options.target = None if target is None else target.encode()
    return Result(*call("check", options, comm))


def doctor(
    *run_files: _options.Path,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
    **settings: Any,
) -> Result:
    """Checks and times this machine and its GPU, on some run files or on the examples."""
    options = make_options(None, settings, device, threads, comm)
    options.run_files = strings(run_files)
    return Result(*call("doctor", options, comm))


def convert(name: str, file: _options.Path, output: _options.Path, force: bool) -> Result:
    options = _library.Options(file=os.fsencode(file), output=os.fsencode(output), force=force)
    return Result(*call(name, options))


def export(file: _options.Path, output: _options.Path, *, force: bool = False) -> Result:
    """Writes a policy as C, or the states of a result as CSV."""
    return convert("export", file, output, force)


def plot(file: _options.Path, output: _options.Path, *, force: bool = False) -> Result:
    """Draws a policy's training, a result or simulated episodes, as PNG or SVG."""
    return convert("plot", file, output, force)


def example(name: str, folder: _options.Path | None = None, *, force: bool = False) -> Path:
    """Copies an example into `folder`, by default `name`, and returns its run file."""
    options = _library.Options(example=name.encode(), force=force)
    options.output = None if folder is None else os.fsencode(folder)
    return Path(call("example", options)[0]["run_file"])
