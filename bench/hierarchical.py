"""A normal hierarchy with 60 groups: Nestor's samplers beside CmdStan's, on one core.

Every sampler is judged on mu, tau and the 60 standardised effects, against the exact posterior.
Times are of the whole command, with the model already compiled. Each round has a new seed.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import arviz
import h5py
import numpy as np
import peer_cmdstan
from common import ROOT, UNCONVERGED, argument_parser, verdict
from quadrature import Array, Prior, fit_grid, log_normal

GROUPS, NOISE, PRIOR_SD = 60, 0.25, 2.0
TRUE_MU, TRUE_TAU = 0.0, 1.0
MEAN_BAR, SD_BAR, EVIDENCE_BAR = 0.05, 0.05, 1.5  # in sds; as a share; as an rms z
TOP_PRIORS = {"mu": f"normal(0, {PRIOR_SD})", "tau": f"half_normal({PRIOR_SD})"}
HEADER = (
    f"{'':34}   exit 0  CPU s wall s  bulk ESS  per CPU s  error ESS  per CPU s"
    "  mean off  sd off  evidence rms z"
)


@dataclass
class Exact:
    mean: Array
    sd: Array
    log_evidence: float


@dataclass
class Timed:
    cpu: float
    wall: float
    status: int
    output: str


@dataclass
class Run:
    timed: Timed
    draws: Array  # by chain, draw and parameter
    evidence: tuple[float, float] | None = None  # its log, and that log's standard error


def exact_posterior(y: Array, points: int = 2000) -> Exact:
    """Given tau, everything else is normal, so one quadrature is enough."""

    def mu_given(tau: Array) -> tuple[Array, Array]:
        variance = tau**2 + NOISE**2
        precision = len(y) / variance + 1 / PRIOR_SD**2
        return y.sum() / variance / precision, 1 / precision

    def log_likelihood(tau: Array) -> Array:
        # Bayes's rule at mu = 0: the likelihood times the prior, over the posterior.
        mean, variance = mu_given(tau)
        at_zero = log_normal(y[:, None], 0, np.hypot(tau, NOISE)).sum(axis=0)
        return at_zero + log_normal(0, 0, PRIOR_SD) - log_normal(0, mean, np.sqrt(variance))

    grid = fit_grid([Prior("half_normal", PRIOR_SD)], log_likelihood, [points], [TRUE_TAU])
    tau = grid.values[0]
    mu, mu_variance = mu_given(tau)
    gain = tau / (tau**2 + NOISE**2)
    z_variance = 1 - gain * tau + gain**2 * mu_variance
    means = np.vstack([mu, tau, gain * (y[:, None] - mu)])
    variances = np.vstack([mu_variance, np.zeros_like(tau), *[z_variance] * len(y)])
    mean = means @ grid.weights
    sd = np.sqrt((variances + means**2) @ grid.weights - mean**2)
    return Exact(mean, sd, grid.posterior().log_evidence)


def write_inputs(y: Array, folder: Path) -> None:
    rows = "".join(f"{group},{value}\n" for group, value in enumerate(y))
    (folder / "groups.csv").write_text("time,y\n" + rows)
    for centred, (model, sd) in enumerate([("groups.c", 1), ("groups_centred.c", 3)]):
        shutil.copy(ROOT / "bench/models" / model, folder)
        priors = TOP_PRIORS | {"effect": f"normal(0, {sd})"}
        run_file = {"model": model, "data": "groups.csv", "priors": priors}
        (folder / f"groups{centred}.yaml").write_text(json.dumps(run_file))
        data = {"groups": len(y), "y": y.tolist(), "centred": centred}
        (folder / f"groups{centred}.json").write_text(json.dumps(data))


def run_timed(command: Sequence[str], folder: Path) -> Timed:
    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    cpu_before, wall_before = cpu(), time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in (0, UNCONVERGED):
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return Timed(
        cpu() - cpu_before, time.perf_counter() - wall_before, done.returncode, done.stdout
    )


def standardise(draws: Array) -> Array:
    mu, tau, effects = np.split(draws, [1, 2], axis=-1)
    return np.dstack([mu, tau, (effects - mu) / tau])


def run_nestor(nestor: Path, folder: Path, centred: bool, options: Sequence[str], seed: int) -> Run:
    command = [str(nestor.resolve()), "fit", f"groups{centred:d}.yaml", f"--seed={seed}", *options]
    command += ["--threads=1", "--device=cpu", "--json", "--force", "-o", "fit.h5"]
    timed = run_timed(command, folder)
    with h5py.File(folder / "fit.h5") as file:
        draws = np.dstack([file[f"posterior/{field}"] for field in ("mu", "tau", "effect")])
    summary = json.loads(timed.output)
    return Run(
        timed,
        standardise(draws) if centred else draws,
        (summary["log_evidence"], summary["stderr"]),
    )


def run_stan(program: Path, folder: Path, centred: bool, warmup: int, kept: int, seed: int) -> Run:
    command = [str(program), "sample", "num_chains=4", f"num_warmup={warmup}"]
    command += [f"num_samples={kept}", "data", f"file=groups{centred:d}.json"]
    command += ["random", f"seed={seed}", "output", "file=stan.csv", "refresh=0", "sig_figs=6"]
    timed = run_timed(command, folder)
    draws = np.array([peer_cmdstan.read_chain(folder / f"stan_{k}.csv") for k in range(1, 5)])
    return Run(timed, standardise(draws) if centred else draws)


def least_bulk_ess(draws: Array) -> float:
    """NaN for SMC, whose one set of particles is not a chain."""
    if len(draws) == 1:
        return np.nan
    return float(arviz.ess(arviz.convert_to_dataset(draws), method="bulk")["x"].min())


def report(label: str, runs: Sequence[Run], exact: Exact) -> tuple[bool, float, float]:
    """Prints a row. Returns whether the answer is right, and both kinds of ESS per CPU second."""
    cpu, wall = np.median([(run.timed.cpu, run.timed.wall) for run in runs], axis=0)
    bulk = np.median([least_bulk_ess(run.draws) for run in runs])
    errors = np.array([run.draws.mean(axis=(0, 1)) - exact.mean for run in runs]) / exact.sd
    # As many independent draws would give the worst mean this squared error. The least of 62 noisy
    # figures is too low, but equally so for every sampler.
    from_error = 1 / np.mean(errors**2, axis=0).max()
    mean_off = np.abs(errors.mean(axis=0)).max()
    sds = np.mean([run.draws.std(axis=(0, 1)) for run in runs], axis=0)
    sd_off = np.abs(sds / exact.sd - 1).max()
    z = [(run.evidence[0] - exact.log_evidence) / run.evidence[1] for run in runs if run.evidence]
    rms_z = np.sqrt(np.mean(np.square(z))) if z else np.nan
    exits = np.mean([run.timed.status == 0 for run in runs])
    row = f"{label:34} {exits:8.0%} {cpu:6.2f} {wall:6.2f} {bulk:9.0f} {bulk / cpu:10.0f}"
    row += f" {from_error:10.0f} {from_error / cpu:10.0f} {mean_off:9.3f} {sd_off:7.1%}"
    print(f"{row} {rms_z:15.2f}".replace("nan", "  -"))
    right = exits >= 0.9 and mean_off <= MEAN_BAR and sd_off <= SD_BAR and rms_z <= EVIDENCE_BAR
    return bool(right), float(bulk / cpu), float(from_error / cpu)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cmdstan", type=Path, default=os.environ.get("CMDSTAN") or None)
    parser.add_argument("--stan-build", type=Path, default=ROOT / "build/stan")
    parser.add_argument("--rounds", type=int, default=30)
    given = parser.parse_args()
    program = peer_cmdstan.build(given.cmdstan, ROOT / "bench/models/groups.stan", given.stan_build)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    y = np.random.default_rng(1).normal(TRUE_MU, np.hypot(TRUE_TAU, NOISE), size=GROUPS)
    exact = exact_posterior(y)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(y, folder)
        nestor, stan = partial(run_nestor, given.nestor, folder), partial(run_stan, program, folder)
        samplers: dict[str, Callable[[int], Run]] = {
            "Nestor, nuts": partial(nestor, False, ["--set=fit.method=nuts"]),
            "Nestor, default": partial(nestor, False, []),
            "Nestor, nuts, centred": partial(nestor, True, ["--set=fit.method=nuts"]),
            "CmdStan, non-centred, 1000 + 1000": partial(stan, False, 1000, 1000),
            "CmdStan, centred, 1000 + 1000": partial(stan, True, 1000, 1000),
            # Nestor's own warm-up and number of draws, which waste less than CmdStan's defaults.
            "CmdStan, non-centred, 200 + 2000": partial(stan, False, 200, 2000),
            "CmdStan, centred, 200 + 2000": partial(stan, True, 200, 2000),
        }
        # The samplers take turns, so that they meet the same load. Round 0 compiles Nestor's model.
        rounds = [
            {label: sampler(seed + 1) for label, sampler in samplers.items()}
            for seed in range(given.rounds + 1)
        ][1:]

    print(f"exact: log evidence {exact.log_evidence:.4f}, tau {exact.mean[1]:.4f}", end=" ")
    print(f"with sd {exact.sd[1]:.4f}\n{HEADER}")
    rows = {label: report(label, [each[label] for each in rounds], exact) for label in samplers}

    def ratio(own: str, peers: str, column: int) -> float:
        best = max(row[column] for label, row in rows.items() if label.startswith(peers))
        return rows[own][column] / best

    same_model = "CmdStan, non-centred"
    ratios = {
        "nuts, on the same model": ratio("Nestor, nuts", same_model, 1),
        "the default, on the same model, by its error": ratio("Nestor, default", same_model, 2),
        "nuts, with both centred": ratio("Nestor, nuts, centred", "CmdStan", 1),
    }
    right = all(row[0] for label, row in rows.items() if label.startswith("Nestor"))
    print(f"Nestor's samplers are right: {verdict(right)}")
    for label, value in ratios.items():
        print(f"{label}: {value:.2f} times CmdStan's ESS per second, bar 1 {verdict(value >= 1)}")
    print(f"nuts, with only CmdStan centred: {ratio('Nestor, nuts', 'CmdStan', 1):.2f} times")
    sys.exit(not (right and min(ratios.values()) >= 1))


if __name__ == "__main__":
    main()
