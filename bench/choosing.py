"""Compares the filters at equal time on one core. docs/choosing.md has the results."""

import tempfile
from pathlib import Path

import bimodal
import numpy as np
from common import argument_parser, verdict
from runs import Array, Runner, Settings, rms

ONE = {"filter.replicates": 1, "filter.quantiles": "[]"}
RUNS = 48

# A run file, the seconds for each filter, and the methods.
LIKELIHOODS = [
    ("nile", 0.02, "bootstrap guided adapted twisted nested enkf"),
    ("predators", 0.02, "bootstrap guided adapted twisted"),
    ("radar", 0.02, "bootstrap guided auxiliary twisted"),
    ("volatility", 0.2, "bootstrap auxiliary twisted"),
    ("terrain-marginal", 0.05, "bootstrap auxiliary twisted marginal enkf"),
    ("chain", 0.3, "bootstrap nested divide_and_conquer enkf"),
]


def log_likelihoods(runner: Runner, name: str, settings: Settings) -> tuple[Array, float]:
    """Each from a run of its own, so that each pays for what its method learns."""
    runs = [runner.run("filter", name, {**settings, "seed": seed}) for seed in range(RUNS)]
    work = float(np.median([run["work"] for run in runs]))
    return np.array([run["log_likelihood"] for run in runs]), work


def compare_likelihoods(runner: Runner) -> None:
    print("model, method, particles, ms, mean, variance, the bootstrap's variance x time over that")
    for name, seconds, methods in LIKELIHOODS:
        usual = 0.0
        for method in methods.split():
            settings = {**ONE, "filter.method": method, "filter.forecast": 0}
            particles = runner.particles_for(name, settings, seconds)
            values, work = log_likelihoods(
                runner, name, {**settings, "filter.particles": particles}
            )
            variance = float(values.var(ddof=1))
            usual = usual or variance * work
            print(
                f"{name:17}{method:19}{particles:7}{1000 * work:6.0f}{values.mean():11.3f}"
                f"{variance:10.2g}{usual / (variance * work):10.3g}",
                flush=True,
            )


def compare_terrain(runner: Runner) -> None:
    for method in ["bootstrap", "marginal"]:
        sizes = {"filter.particles": 4096, "filter.replicates": 1000, "filter.quantiles": "[]"}
        summary = runner.run("filter", "terrain-marginal", {**sizes, "filter.method": method})
        variance = runner.read("replicates/log_likelihood").var(ddof=1)
        print(f"terrain, 4,096, {method}: variance {variance:.3g}, {summary['work']:.1f} ms")


def compare_chain(runner: Runner) -> None:
    exact = runner.run("filter", "chain", {"filter.method": "kalman"})["log_likelihood"]
    mean, sd = runner.read("states/mean"), runner.read("states/sd")
    for method in ["nested", "divide_and_conquer", "enkf", "bootstrap"]:
        summary = runner.run("filter", "chain", {"filter.method": method})
        print(
            f"chain, {method}: log likelihood off by {summary['log_likelihood'] - exact:.2f} "
            f"(stderr {summary['stderr'] or np.inf:.2f}), means by "
            f"{rms((runner.read('states/mean') - mean) / sd):.3f} sd, {summary['work']:.1f} s"
        )


def compare_with_kalman(runner: Runner) -> None:
    _, mean, variance, _, _ = runner.table("nile_kalman_reference.csv").T
    for method in ["transport", "enkf", "bootstrap"]:
        runner.run("filter", "nile", {**ONE, "filter.method": method, "filter.particles": 1024})
        sd = variance**0.5
        off = rms((runner.read("states/mean")[:, 0] - mean) / sd)
        wide = rms(runner.read("states/sd")[:, 0] / sd - 1)
        print(f"Nile, {method}: means off by {off:.3f} sd, and sds by {wide:.1%}")


def compare_bimodal(runner: Runner) -> None:
    """The transport filter's settings were chosen on seeds below 100."""
    thousand = {"filter.particles": 1000, "islands.size": 1000, "filter.replicates": 1}
    budget = runner.run("filter", "bimodal", thousand)["work"]
    many = runner.particles_for("bimodal", {**ONE, "filter.method": "bootstrap"}, budget)
    cases = [(method, thousand) for method in ["transport", "bootstrap", "enkf"]]
    cases.append(("bootstrap", {"filter.particles": many, "filter.replicates": 1}))
    gaps = np.empty((len(cases), 40))
    for run in range(gaps.shape[1]):
        beliefs = bimodal.exact_beliefs(bimodal.simulate(100 + run, runner.folder / "bimodal.csv"))
        for case, (method, sizes) in enumerate(cases):
            runner.run("filter", "bimodal", {**sizes, "filter.method": method, "seed": run})
            gaps[case, run] = bimodal.mean_discrepancy(runner.result, beliefs)
    for (method, sizes), own in zip(cases, gaps, strict=True):
        error = own.std(ddof=1) / len(own) ** 0.5
        print(
            f"bimodal, {method}, {sizes['filter.particles']}: MMD {own.mean():.3f} +- {error:.3f}"
        )
    means = gaps.mean(axis=1)
    print(f"transport takes {budget:.2f} s: {verdict(means[0] <= min(0.25, *means[1:3]))}")


def simulate_lorenz(seed: int, path: Path) -> Array:
    """The truth has no noise, and starts far from where the filters do."""
    random = np.random.default_rng(seed)
    truth = [random.normal(25, 10, 3)]
    for _ in range(499):
        a, b, c = truth[-1]
        truth.append(
            truth[-1] + 0.01 * np.array([10 * (b - a), a * (28 - c) - b, a * b - 8 / 3 * c])
        )
    seen = np.array(truth)[:, [0, 2]] + random.normal(0, 10**0.5, (500, 2))
    table = np.column_stack([0.01 * np.arange(500), seen])
    np.savetxt(path, table, delimiter=",", header="time,y1,y3", comments="")
    return np.array(truth)


def tracking_error(
    runner: Runner, name: str, settings: Settings, truth: Array
) -> tuple[float, float]:
    """The mean squared error over the last half of the rows, and the seconds."""
    work = runner.run("filter", name, {**ONE, **settings})["work"]
    return rms((runner.read("states/mean") - truth)[len(truth) // 2 :]) ** 2, work


def compare_lorenz(runner: Runner) -> None:
    for method in ["transport", "enkf", "bootstrap"]:
        settings = {"filter.method": method, "filter.particles": 1000}
        found = []
        for seed in range(5):
            truth = simulate_lorenz(seed, runner.folder / "lorenz.csv")
            found.append(tracking_error(runner, "lorenz", settings, truth))
        errors, work = np.transpose(found)
        print(f"Lorenz 63, {method}: MSE {np.round(errors, 2)}, {work.mean():.3f} s")
    for method in ["transport", "enkf"]:
        truth = runner.table("lorenz63.csv")[:, 3:]
        error, seconds = tracking_error(runner, "lorenz63", {"filter.method": method}, truth)
        print(f"the example lorenz63, {method}: RMSE {error**0.5:.2f}, {seconds:.3f} s")
    cases: list[Settings] = [
        {},
        {"filter.localisation": 0},
        {"filter.inflation": 1},
        {"filter.particles": 1024},
        {"filter.method": "bootstrap", "filter.particles": 10000},
        {"filter.method": "transport", "filter.particles": 1024},
    ]
    for case in cases:
        error, seconds = tracking_error(
            runner, "lorenz96", case, runner.table("lorenz96.csv")[:, 41:]
        )
        print(f"Lorenz 96, {case}: RMSE {error**0.5:.2f}, {seconds:.3f} s")


def compare_coupling(runner: Runner) -> None:
    cases = [
        ("volatility-coupled", "{rho: 0.965}"),
        ("nile", "{log_drift_variance: 7.4}"),
        ("predators", "{growth: 2.02}"),
        ("terrain-marginal", "{gusts: 0.102}"),
    ]
    for name, against in cases:
        sizes = {"filter.particles": 4096, "filter.replicates": 200, "filter.quantiles": "[]"}
        pair = runner.run(
            "filter", name, {**sizes, "filter.method": "coupled", "filter.against": against}
        )
        coupled = runner.read("replicates/difference").var(ddof=1)
        alone = runner.run("filter", name, {**sizes, "filter.method": "bootstrap"})
        apart = 2 * runner.read("replicates/log_likelihood").var(ddof=1)
        print(
            f"{name} against {against}: variance {coupled:.2g}, independent {apart:.2g}; "
            f"ratio at equal time {apart * 2 * alone['work'] / (coupled * pair['work']):.1f}"
        )


def compare_smoothers(runner: Runner) -> None:
    exact = runner.table("nile_kalman_reference.csv")[:, 3]
    for method in ["unbiased", "backward"]:
        errors, covered, work = [], [], 0.0
        for seed in range(20):
            summary = runner.run("smooth", "nile-unbiased", {"smooth.method": method, "seed": seed})
            work += summary["work"] / 20
            errors.append(runner.read("states/mean")[:, 0] - exact)
            if method == "unbiased":
                covered.append(abs(errors[-1]) < 1.96 * runner.read("states/mean_stderr")[:, 0])
        coverage = f", 95% intervals cover {np.mean(covered):.1%}" if covered else ""
        print(f"Nile, {method}: rms error {rms(np.array(errors)):.2f} in {work:.2f} s{coverage}")


PARTS = {
    "likelihoods": compare_likelihoods,
    "terrain": compare_terrain,
    "chain": compare_chain,
    "kalman": compare_with_kalman,
    "bimodal": compare_bimodal,
    "lorenz": compare_lorenz,
    "coupling": compare_coupling,
    "smoothers": compare_smoothers,
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Runner(arguments.nestor, Path(folder)))


if __name__ == "__main__":
    main()
