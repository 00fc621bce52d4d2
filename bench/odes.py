"""RATE on five problems of the Bari test set, beside CVODE and SciPy at no smaller an error."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import ROOT, argument_parser, verdict
from numpy.typing import NDArray
from scipy.integrate import ode, odeint, solve_ivp

Array = NDArray[np.float64]
Solver = Callable[[float, float, Array], Array]  # from the tolerances and scales, the end states

# The end of each problem, and its number of fields.
PROBLEMS = {
    "hires": (321.8122, 8),
    "rober": (1e11, 3),
    "orego": (360, 3),
    "vdpol": (2000, 2),
    "pleiades": (3, 28),
}
TOLERANCES = 1e-4, 1e-6
BATCH, CHECKED = 512, 8
CVODE_BAR, SCIPY_BAR = 2, 10

WRAPPER = """
#include "%s"
void start(double *x) { nestor_initial(0, (void *)x, 0, 0, 0); }
void rate(const double *x, const double *scale, double *restrict out) {
    struct nestor_STATE rate = {0};
    nestor_rate(&rate, (const void *)x, 0, (const void *)scale, 0, 0);
    *(struct nestor_STATE *)out = rate;
}
double shared[3][32];
void rate_of_shared(void) { rate(shared[0], shared[1], shared[2]); }
"""


class PeerProblem(ctypes.Structure):
    _fields_ = (
        ("rate", ctypes.c_void_p),
        ("start", ctypes.c_void_p),
        ("size", ctypes.c_int),
        ("stiff", ctypes.c_bool),
        ("end", ctypes.c_double),
        ("relative_tolerance", ctypes.c_double),
        ("absolute_tolerance", ctypes.c_double),
    )


class Peers:
    """Every peer calls the model's own RATE, compiled for this processor."""

    def __init__(self, name: str, folder: Path, sundials: Path) -> None:
        self.end, self.size = PROBLEMS[name]
        source, library = folder / f"{name}.c", folder / f"{name}.so"
        source.write_text(WRAPPER % (ROOT / f"tests/models/{name}.c"))
        flags = ["-O3", "-march=native", "-fno-math-errno", "-fno-strict-aliasing", "-shared"]
        files = [source, ROOT / "bench/peer_cvode.c", f"-I{ROOT}/include", "-o", library]
        cvode = [f"-I{sundials}/include", f"{sundials}/lib/libsundials_cvode.so"]
        cvode.append(f"-Wl,-rpath,{sundials}/lib")
        subprocess.run(["gcc", "-fPIC", *flags, *map(str, files), *cvode], check=True)
        self.library = ctypes.PyDLL(str(library))
        self.start = np.zeros(self.size)
        self.library.start(self.start.ctypes)
        shared = np.ctypeslib.as_array((ctypes.c_double * 96).in_dll(self.library, "shared"))
        self.state, self.scale, self.slope = shared.reshape(3, 32)[:, : self.size]

    def cvode(self, stiff: bool, relative: float, absolute: float, scales: Array) -> Array:
        rate = ctypes.cast(self.library.rate, ctypes.c_void_p)
        start = self.start.ctypes.data
        problem = PeerProblem(rate, start, self.size, stiff, self.end, relative, absolute)
        ends = np.empty((len(scales), self.size))
        self.library.peer_cvode(ctypes.byref(problem), scales.ctypes, len(scales), ends.ctypes)
        return ends

    def scipy(self, method: str, relative: float, absolute: float, scales: Array) -> Array:
        state, slope, compiled = self.state, self.slope, self.library.rate_of_shared
        limits: dict[str, Any] = {"rtol": relative, "atol": absolute}

        def rate(_time: float, at: Array) -> Array:
            state[:] = at
            compiled()
            return slope

        def solve(scale: float) -> Array:
            self.scale[0] = scale
            if method == "odeint":
                times = [0, self.end]
                return odeint(rate, self.start, times, tfirst=True, mxstep=10**5, **limits)[-1]
            if method == "Radau":
                span = 0, self.end
                copied = lambda t, at: rate(t, at).copy()  # noqa: E731
                return solve_ivp(copied, span, self.start, method, **limits).y[:, -1]
            options = limits | (
                {"method": "bdf", "with_jacobian": True} if method == "vode" else {}
            )
            solver = ode(rate).set_integrator(method, nsteps=10**5, **options)
            return solver.set_initial_value(self.start).integrate(self.end)

        return np.array([solve(scale) for scale in scales])


def seconds(call: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    return min(once() for _ in range(3))


def error_of(ends: Array, exact: Array) -> float:
    """The largest relative error of any field, as a geometric mean over the solves."""
    return float(np.exp(np.log(np.abs(ends / exact - 1).max(1)).mean()))


def fastest(solvers: Iterable[Solver], error: float, scales: Array, exact: Array) -> float:
    """The least seconds for a solve, over the solvers and their tolerances, with this error."""
    best = np.inf
    for solver in solvers:
        for floor in 1, 1e-4, 1e-8, 1e-14:
            for relative in error * 10 ** np.arange(2, -8, -0.25):
                call = partial(solver, relative, relative * floor, scales)
                if relative > 1e-14 and error_of(call(), exact) <= error:
                    best = min(best, seconds(call) / len(scales))
                    break
    return best if np.isfinite(best) else np.nan


def nestor_ends(run: dict[str, Any], scales: Array) -> Array:
    import nestor

    results = (nestor.filter(run, parameters={"scale": float(scale)}) for scale in scales)
    return np.array([np.asarray(result.states["mean"])[-1] for result in results])


def compare(name: str, folder: Path, sundials: Path) -> None:
    import nestor

    peers = Peers(name, folder, sundials)
    scales = np.random.default_rng(1).uniform(0.99, 1.01, BATCH)
    few = scales[:CHECKED]
    stiff = name != "pleiades"
    exact = peers.scipy("Radau" if stiff else "dop853", 1e-12, 1e-25 if stiff else 1e-14, few)
    for tolerance in TOLERANCES:
        run = {
            "model": str(ROOT / f"tests/models/{name}.c"),
            "data": pd.DataFrame({"t": [0, peers.end], "first": [np.nan, 1]}),
            "priors": {"scale": "uniform(0.9, 1.1)"},
            "time": {"tolerance": tolerance},
        }
        error = error_of(nestor_ends(run, few), exact)
        ours = seconds(partial(nestor.Likelihood(run), {"scale": scales})) / BATCH
        cvode = fastest([partial(peers.cvode, stiff)], error, few, exact) / ours
        methods = ["odeint", "vode" if stiff else "dop853"]
        scipy = fastest([partial(peers.scipy, m) for m in methods], error, few, exact) / ours
        print(
            f"{name:10}{tolerance:10.0e}{error:10.1e}{1e6 * ours:10.1f}"
            f"{cvode:10.1f} {verdict(cvode >= CVODE_BAR):7}"
            f"{scipy:10.0f} {verdict(scipy >= SCIPY_BAR)}",
            flush=True,
        )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument(
        "--sundials", type=Path, required=True, help="where SUNDIALS 6 is installed"
    )
    arguments = parser.parse_args()
    os.environ["NESTOR_LIBRARY_FOLDER"] = str(arguments.nestor.parent)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    sys.path.insert(0, str(ROOT / "python"))
    warnings.simplefilter("ignore")
    # SciPy's Fortran solvers print whenever a trial's tolerance fails.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    print("problem    tolerance     error  us/solve   x CVODE           x SciPy")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.problems:
            compare(name, Path(folder), arguments.sundials.resolve())


if __name__ == "__main__":
    main()
