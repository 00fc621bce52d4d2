"""Runs `solve`, writes the small equations that its tests need, and judges its error bars."""

import h5py
import numpy as np

from harness import assert_close, dataset, summary, write


def solve(run, *settings, ranks=None, threads=1, env=None, **solver):
    """Solves RUN.yaml into out.h5. Settings are KEY=VALUE, and keywords are the keys of `solve`."""
    settings += tuple(f"solve.{key}={value}" for key, value in solver.items())
    words = [word for setting in settings for word in ("--set", setting)]
    command = f"solve {run}.yaml --force -o out.h5 --threads {threads}"
    return summary(command, *words, ranks=ranks, env=env)


def equation(name, time, source):
    """Writes a model and its run file, which has no grid."""
    write(f"{name}.c", f"#include <nestor/pde.h>\n{source}\n")
    write(f"{name}.yaml", f"model: {name}.c\ntime: {time}\n")


def probed(result, figure, field="u"):
    return np.array([probe[field][figure] for probe in result["probes"]])


def assert_within_bands(result, exact, *, max_sd, field="u"):
    sd = probed(result, "sd", field)
    assert np.all(sd < max_sd)
    assert_close(probed(result, "mean", field), exact, 1.96 * sd)


def errors(formula):
    """Of out.h5. The formula takes t and the grid's axes, and gives a field or a tuple of them."""
    with h5py.File("out.h5") as file:
        group = file["solution"]
        axes = [group[name][()] for name in ("time", "z", "y", "x") if name in group]
    t, *space = np.meshgrid(*axes, indexing="ij")
    fields = formula(t, *space[::-1])
    exact = np.stack(fields if isinstance(fields, tuple) else [fields], axis=-1)
    mean = dataset("out.h5", "solution/mean")
    assert mean.shape == exact.shape
    return mean - exact


def z_scores(formula):
    sd = dataset("out.h5", "solution/sd")
    assert np.mean(sd > 0) > 0.5
    return errors(formula)[sd > 0] / sd[sd > 0]


def coverage(formula):
    return np.mean(np.abs(z_scores(formula)) < 1.96)


def assert_calibrated(formula):
    """The 95% bands hold the exact solution, and are not far wider than its errors."""
    assert coverage(formula) >= 0.9
    assert 0.3 < np.sqrt(np.mean(z_scores(formula) ** 2)) < 2
