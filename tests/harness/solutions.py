"""Runs `solve`, and writes the small equations that its tests need."""

from harness import summary, write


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
