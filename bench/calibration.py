"""Simulation-based calibration (Cook, Gelman and Rubin, 2006) of `fit` with default settings.

Each seed draws parameters from the prior and simulates data in NumPy. The fit's central 90%
intervals and its evidence are then set against the true values and the exact posterior.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import calibration_hidden
import calibration_static
import h5py
import numpy as np
from calibration_case import Case
from common import ROOT, argument_parser, verdict
from quadrature import Array, Posterior

MODELS: dict[str, Callable[[np.random.Generator], Case]] = {
    model.__name__: model for model in (*calibration_static.MODELS, *calibration_hidden.MODELS)
}
TAILS = (0.05, 0.95)
EXIT_BAR, COVERAGE_BAR, EVIDENCE_BAR = 0.9, (0.86, 0.94), 0.97
HEADER = f"{'model':15} exit 0   coverage   exact mass, worst  z within 3  rms z  stderr  median s"


@dataclass
class Fit:
    """A run that exited with 0."""

    covered: Array  # for each unknown, whether its interval holds the true value
    mass: Array  # for each unknown, the exact posterior's mass inside its interval
    z: float  # the log evidence's error, in its own standard errors
    stderr: float


@dataclass
class Tally:
    fits: list[Fit]
    seconds: list[float]  # of every run, whatever its exit status


def simulate(name: str, seed: int) -> Case:
    return MODELS[name](np.random.default_rng([zlib.crc32(name.encode()), seed]))


def write_case(name: str, case: Case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(ROOT / f"bench/models/{name}.c", folder / "model.c")
    table = np.column_stack(list(case.columns.values()))
    np.savetxt(folder / "data.csv", table, "%.17g", ",", header=",".join(case.columns), comments="")
    lines = ["model: model.c", "data: data.csv", "priors:"]
    lines += [f"  {field}: {prior.text}" for field, prior in case.priors.items()]
    (folder / "run.yaml").write_text("\n".join(lines) + "\n")


def read_draws(result: Path, case: Case) -> Array:
    """A row for each draw, and a column for each unknown."""
    with h5py.File(result) as file:
        fields = [np.asarray(file[f"posterior/{field}"])[0] for field in case.priors]
    return np.column_stack(fields)


def probabilities(exact: Posterior, values: Sequence[float] | Array) -> Array:
    return np.array([cdf(value) for cdf, value in zip(exact.cdfs, values, strict=True)])


def judge(case: Case, draws: Array, log_evidence: float, stderr: float) -> Fit:
    exact = case.exact(1)
    low, high = np.quantile(draws, TAILS, axis=0)
    covered = (low <= case.truth) & (case.truth <= high)
    mass = probabilities(exact, high) - probabilities(exact, low)
    return Fit(covered, mass, (log_evidence - exact.log_evidence) / stderr, stderr)


def run_model(nestor: Path, name: str, seeds: range, root: Path) -> Tally:
    tally = Tally([], [])
    for seed in seeds:
        case, folder = simulate(name, seed), root / f"{name}-{seed}"
        write_case(name, case, folder)
        command = [str(nestor.resolve()), "fit", "run.yaml", f"--seed={seed}", "--threads=1"]
        command += ["--device=cpu", "--json", "--force", "-o", "fit.h5"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        (folder / "summary.json").write_text(done.stdout)
        summary = json.loads(done.stdout or "{}")
        if "seconds" in summary:
            tally.seconds.append(summary["seconds"])
        if done.returncode != 0:
            reason = summary.get("doubt") or done.stderr.strip()
            print(f"  {name}, seed {seed}: exit {done.returncode}: {reason}", file=sys.stderr)
            continue
        draws = read_draws(folder / "fit.h5", case)
        fit = judge(case, draws, summary["log_evidence"], summary["stderr"])
        if abs(fit.z) > 3:
            print(f"  {name}, seed {seed}: z = {fit.z:.1f} at {fit.stderr:.2g}", file=sys.stderr)
        tally.fits.append(fit)
    return tally


def report(label: str, tallies: Sequence[Tally], runs: int) -> tuple[float, float, float]:
    """Prints a row in which the models weigh equally, and returns its three judged shares."""
    exits = float(np.mean([len(tally.fits) / runs for tally in tallies]))
    models = [tally.fits for tally in tallies if tally.fits]
    if not models:
        print(f"{label:15} {exits:6.1%}", flush=True)
        return exits, np.nan, np.nan

    def average(figure: Callable[[Fit], Array | float]) -> float:
        return fmean(np.array([figure(fit) for fit in fits]).mean() for fits in models)

    coverage, within = average(lambda fit: fit.covered), average(lambda fit: abs(fit.z) <= 3)
    # Binomial, as if a run's unknowns were independent, so somewhat too small.
    variances = [0.9 * 0.1 / (len(fits) * fits[0].covered.size) for fits in models]
    error = np.sqrt(sum(variances)) / len(models)
    masses = np.concatenate([fit.mass for fits in models for fit in fits])
    worst = masses[np.argmax(np.abs(masses - 0.9))]
    stderr = np.median([fit.stderr for fits in models for fit in fits])
    seconds = np.median([each for tally in tallies for each in tally.seconds])
    print(
        f"{label:15} {exits:6.1%} {coverage:6.1%} ±{100 * error:3.1f}"
        f" {average(lambda fit: fit.mass):10.1%} {worst:6.1%} {within:11.1%}"
        f" {np.sqrt(average(lambda fit: fit.z**2)):6.2f} {stderr:7.3f} {seconds:9.2f}",
        flush=True,
    )
    return exits, coverage, within


def check_exact(name: str, seeds: range) -> None:
    evidence = probability = 0.0
    covered = []
    for seed in seeds:
        case = simulate(name, seed)
        usual, finer = case.exact(1), case.exact(2)
        ranks = probabilities(usual, case.truth)
        evidence = max(evidence, abs(usual.log_evidence - finer.log_evidence))
        probability = max(probability, np.abs(ranks - probabilities(finer, case.truth)).max())
        covered.append((TAILS[0] <= ranks) & (ranks <= TAILS[1]))
    print(
        f"{name:15} doubling the grids moves the log evidence by at most {evidence:.0e} and a CDF"
        f" by {probability:.0e}; the exact intervals cover {np.mean(covered):.1%}",
        flush=True,
    )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("only", nargs="*", help=f"default: all of {', '.join(MODELS)}")
    parser.add_argument("--seeds", type=int, default=20, help="how many, for each model")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave every run's files")
    parser.add_argument("--check-exact", action="store_true", help="test the quadrature instead")
    given = parser.parse_args()
    names, seeds = given.only or list(MODELS), range(1, given.seeds + 1)
    if not seeds or not set(names) <= set(MODELS):
        parser.error(f"give at least one seed, and models from {', '.join(MODELS)}")
    if given.check_exact:
        for name in names:
            check_exact(name, seeds)
        return

    print(HEADER)
    tallies = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            tallies.append(run_model(given.nestor, name, seeds, given.keep or Path(folder)))
            report(name, tallies[-1:], len(seeds))
    exits, coverage, within = report("overall", tallies, len(seeds))
    low, high = COVERAGE_BAR
    bars = {
        f"at least {EXIT_BAR:.0%} of runs exit with 0": exits >= EXIT_BAR,
        f"90% intervals cover {low:.0%} to {high:.0%}": low <= coverage <= high,
        f"at least {EVIDENCE_BAR:.0%} of evidences are within 3 standard errors": (
            within >= EVIDENCE_BAR
        ),
    }
    for bar, met in bars.items():
        print(f"{bar}: {verdict(met)}")
    sys.exit(not all(bars.values()))


if __name__ == "__main__":
    main()
