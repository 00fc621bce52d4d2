"""Three design problems on which nothing was tuned, against a greedy design on an exact grid.

The peer holds the posterior of two unknowns on a grid of their priors' quantiles. At each step it
takes the action of the greatest mutual information, summed over a grid of outcomes.
"""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from common import ROOT, argument_parser, run_nestor
from numpy.typing import NDArray
from scipy import special, stats

Array = NDArray[np.float64]
Distribution: TypeAlias = Any  # a frozen one of scipy.stats


class Problem(NamedTuple):
    priors: Mapping[str, str]  # as in a run file
    marginals: tuple[Distribution, Distribution]  # the same
    points: tuple[int, int]
    action: str  # as in a run file
    actions: Array
    outcomes: Array  # evenly spaced, over nearly all of the probability
    outcome: Callable[[Array, Array, Array], Distribution]  # given the action and the unknowns
    horizon: int


def positive_pools(pool: Array, prevalence: Array, sensitivity: Array) -> Distribution:
    infected = 1 - (1 - prevalence) ** pool
    return stats.binom(8, 0.01 * (1 - infected) + sensitivity * infected)


PROBLEMS = {
    "lifetime": Problem(
        {"brightness": "uniform(5, 40)", "lifetime": "lognormal(0, 1)"},
        (stats.uniform(5, 35), stats.lognorm(1)),
        (64, 256),
        "delay: {range: [0.01, 100], scale: log}",
        np.geomspace(0.01, 100, 65),
        np.arange(75.0),
        lambda delay, brightness, life: stats.poisson(1 + brightness * np.exp(-delay / life)),
        12,
    ),
    "resonance": Problem(
        {"centre": "uniform(0, 1)", "width": "lognormal(-3, 0.5)"},
        (stats.uniform(0, 1), stats.lognorm(0.5, scale=np.exp(-3))),
        (768, 32),
        "frequency: [0, 1]",
        np.linspace(0, 1, 201),
        np.linspace(-1.5, 2.5, 41),
        lambda probe, centre, width: stats.t(3, 1 / (1 + ((probe - centre) / width) ** 2), 0.15),
        20,
    ),
    "pooled_tests": Problem(
        {"prevalence": "beta(0.7, 15)", "sensitivity": "uniform(0.6, 1)"},
        (stats.beta(0.7, 15), stats.uniform(0.6, 0.4)),
        (512, 32),
        "pool: {range: [1, 200], integer: true, scale: log}",
        np.arange(1.0, 201),
        np.arange(9.0),
        positive_pools,
        15,
    ),
}


def likelihood(distribution: Distribution, outcome: Array) -> Array:
    discrete = isinstance(distribution.dist, stats.rv_discrete)
    return (distribution.pmf if discrete else distribution.pdf)(outcome)


def greedy_information(problem: Problem, episodes: int) -> Array:
    """Each episode's KL divergence of the posterior from the prior."""
    random = np.random.default_rng(1)
    axes = (
        marginal.ppf((np.arange(count) + 0.5) / count)
        for marginal, count in zip(problem.marginals, problem.points, strict=True)
    )
    grid = [axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")]
    chances = np.empty((problem.actions.size, problem.outcomes.size, grid[0].size), np.float32)
    for action, table in zip(problem.actions, chances, strict=True):
        table[:] = likelihood(problem.outcome(action, *grid), problem.outcomes[:, None]) + 1e-15
        table /= table.sum(axis=0)
    noise_entropy = np.array([special.entr(table).sum(axis=0) for table in chances])

    truth = [marginal.rvs((episodes, 1), random_state=random) for marginal in problem.marginals]
    posterior = np.full((episodes, grid[0].size), 1 / grid[0].size)
    for _ in range(problem.horizon):
        # The floor keeps denormal numbers out of the products.
        weights = np.maximum(posterior, 1e-15).astype(np.float32).T
        predictive = (chances.reshape(-1, grid[0].size) @ weights).reshape(*chances.shape[:2], -1)
        information = special.entr(predictive).sum(axis=1) - noise_entropy @ weights
        chosen = problem.actions[information.argmax(axis=0), None]
        seen = problem.outcome(chosen, *truth).rvs(random_state=random)
        posterior *= likelihood(problem.outcome(chosen, *grid), seen)
        posterior /= posterior.sum(axis=1, keepdims=True)
    return np.log(grid[0].size) - special.entr(posterior).sum(axis=1)


def train(nestor: Path, name: str, episodes: int) -> dict[str, Any]:
    problem = PROBLEMS[name]
    settings = {f"priors.{unknown}": prior for unknown, prior in problem.priors.items()}
    settings |= {"model": str(ROOT / f"bench/models/{name}.c"), "evaluate.episodes": str(episodes)}
    with tempfile.TemporaryDirectory() as folder:
        run_file = Path(folder, "run.yaml")
        run_file.write_text(f"actions: {{{problem.action}}}\ntime: {{horizon: {problem.horizon}}}")
        return run_nestor([nestor, "train", run_file], settings)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--episodes", type=int, default=1024)
    parser.add_argument("only", nargs="*", help=f"default: all of {', '.join(PROBLEMS)}")
    given = parser.parse_args()
    for name in given.only or PROBLEMS:
        summary = train(given.nestor, name, given.episodes)
        policy = summary["policy"]
        greedy = greedy_information(PROBLEMS[name], given.episodes)
        print(
            f"{name}: {policy['lower']:.3f} ± {policy['stderr']:.3f} nats by {policy['kind']}"
            f" (upper bound {policy['upper']:.3f});"
            f" greedy on the grid {greedy.mean():.3f} ± {stats.sem(greedy):.3f}"
        )
        pilots = summary["candidates"].items()
        print("  pilots:", ", ".join(f"{k} {v['mean']:.2f}" for k, v in pilots), flush=True)


if __name__ == "__main__":
    main()
