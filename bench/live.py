"""The time of one step of a live experiment, and a psychometric task beside questplus.

A step takes an observation in and chooses the next design. Times are CPU times on one core, and
include the Python package.
"""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from common import ROOT, argument_parser, verdict
from numpy.typing import NDArray
from questplus import QuestPlus

Array = NDArray[np.float64]
Action = Mapping[str, Any]
Subject = Callable[[Action], dict[str, float]]  # a simulated system, which answers an action

TRIALS, GUESS_RATE, BAR_SPEEDUP = 64, 0.5, 10
INTENSITIES = np.arange(-40.0, 1.0)  # in decibels
UNIFORM_PRIORS = {"threshold": (-40.0, 0.0), "slope": (2.0, 5.0), "lapse": (0.0, 0.04)}
# A finer grid makes questplus slower and may make it more informative, so several are tried.
QUEST_GRIDS = (20, 2, 2), (40, 4, 5), (80, 8, 8)
EXACT_GRID = 400, 12, 8


def two_sources(random: np.random.Generator) -> Subject:
    sources = random.normal(size=(2, 2))

    def answer(action: Action) -> dict[str, float]:
        squares = np.sum((sources - [action["probe[0]"], action["probe[1]"]]) ** 2, axis=1)
        return {"log_intensity": random.normal(np.log(0.1 + np.sum(1 / (1e-4 + squares))), 0.5)}

    return answer


def consumer(random: np.random.Generator) -> Subject:
    slider_end = 15.2492
    rho, shares = random.uniform(0.01, 1), random.dirichlet(np.ones(3))
    sensitivity = random.lognormal(1, 3)

    def answer(action: Action) -> dict[str, float]:
        baskets = np.reshape(list(action.values()), (2, 3))
        first, second = (baskets**rho @ shares) ** (1 / rho)
        noise = 0.005 * (1 + np.linalg.norm(baskets[0] - baskets[1]))
        preference = sensitivity * random.normal(first - second, noise)
        return {"preference": np.clip(preference, -slider_end, slider_end)}

    return answer


# Each example's simulator, and its bar in milliseconds.
EXAMPLES = {"source-location": (two_sources, 2), "ces": (consumer, 10)}


def weibull(intensity: float, threshold: Array, slope: Array, lapse: Array) -> Array:
    """The probability of a correct answer."""
    unseen = np.exp(-(10 ** (slope * (intensity - threshold) / 20)))
    return 1 - lapse - (1 - GUESS_RATE - lapse) * unseen


def observer(seed: int) -> Subject:
    """Each method meets the same parameters, and the same uniform variate in each trial."""
    random = np.random.default_rng(seed)
    truth = [np.array(random.uniform(*bounds)) for bounds in UNIFORM_PRIORS.values()]
    return lambda action: {"correct": float(random.random() < weibull(action["intensity"], *truth))}


def midpoints(sizes: tuple[int, ...]) -> list[Array]:
    """A grid on which equal weights stand for the uniform priors."""
    return [
        low + (high - low) * (np.arange(size) + 0.5) / size
        for (low, high), size in zip(UNIFORM_PRIORS.values(), sizes, strict=True)
    ]


class Experiment(Protocol):
    """The part of nestor.Experiment that is timed."""

    horizon: int

    def next(self) -> Action: ...

    def observe(self, observed: dict[str, float]) -> None: ...


class Quest:
    """questplus as an Experiment. Its defaults choose the stimulus of least expected entropy."""

    horizon = TRIALS

    def __init__(self, sizes: tuple[int, ...]) -> None:
        grid = dict(zip(("threshold", "slope", "lapse_rate"), midpoints(sizes), strict=True))
        self.quest = QuestPlus(
            stim_domain={"intensity": INTENSITIES},
            param_domain=grid | {"lower_asymptote": GUESS_RATE},
            outcome_domain={"correct": [1.0, 0.0]},
            func="weibull",
            stim_scale="dB",
        )
        self.stimulus: Action = {}

    def next(self) -> Action:
        self.stimulus = self.quest.next_stim
        return self.stimulus

    def observe(self, observed: dict[str, float]) -> None:
        self.quest.update(stim=self.stimulus, outcome=observed)


class Step(NamedTuple):
    action: Action
    observed: dict[str, float]
    milliseconds: float


def run_episode(experiment: Experiment, subject: Subject) -> list[Step]:
    steps = []
    action = experiment.next()
    for _ in range(experiment.horizon):
        observed = subject(action)
        start = time.process_time()
        experiment.observe(observed)
        following = experiment.next()
        steps.append(Step(action, observed, 1e3 * (time.process_time() - start)))
        action = following
    return steps


def information(steps: list[Step]) -> float:
    """The KL divergence of the posterior from the prior, on a fine grid that no method uses."""
    grid = np.meshgrid(*midpoints(EXACT_GRID), indexing="ij", sparse=True)
    posterior = np.ones(EXACT_GRID)
    for step in steps:
        chance = weibull(step.action["intensity"], *grid)
        posterior *= chance if step.observed["correct"] else 1 - chance
    ratio = posterior[posterior > 0] / posterior.mean()
    return float(np.sum(ratio * np.log(ratio)) / posterior.size)


def step_times(episodes: list[list[Step]]) -> Array:
    return np.array([step.milliseconds for steps in episodes for step in steps])


def describe_times(times: Array) -> str:
    return f"mean {times.mean():.3f} ms, median {np.median(times):.3f}, worst {times.max():.2f}"


def stderr(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(values.size))


def time_examples(open_experiment: Callable[..., Experiment], count: int) -> None:
    for name, (simulator, bar) in EXAMPLES.items():
        run = ROOT / f"examples/{name}/{name}.yaml"
        episodes = [
            run_episode(open_experiment(run, seed=seed), simulator(np.random.default_rng(seed)))
            for seed in range(1, count + 1)
        ]
        times = step_times(episodes)
        met = bool(max(times.mean(), np.median(times)) < bar)
        print(f"{name}, {times.size} steps: {describe_times(times)}; bar {bar} ms {verdict(met)}")


def compare_with_quest(open_experiment: Callable[..., Experiment], count: int) -> None:
    run = {
        "model": ROOT / "bench/models/weibull.c",
        "priors": {name: f"uniform{bounds}" for name, bounds in UNIFORM_PRIORS.items()},
        "actions": {"intensity": {"values": INTENSITIES}},
        "time": {"horizon": TRIALS},
    }
    episodes: dict[str, list[list[Step]]] = {}
    # The methods take turns, so that a change in the machine's speed touches them alike.
    for seed in range(1, count + 1):
        methods = {"Nestor": open_experiment(run, seed=seed)}
        methods |= {f"questplus on {sizes} points": Quest(sizes) for sizes in QUEST_GRIDS}
        for name, method in methods.items():
            episodes.setdefault(name, []).append(run_episode(method, observer(seed)))

    print(f"Weibull, {count} observers of {TRIALS} trials:")
    nats = {name: np.array(list(map(information, found))) for name, found in episodes.items()}
    times = {name: step_times(found) for name, found in episodes.items()}
    for name in episodes:
        gain = f"{nats[name].mean():.3f} ± {stderr(nats[name]):.3f} nats"
        print(f"  {name}: {gain}; {describe_times(times[name])}")
        if name != "Nestor":
            # Both are greedy for the same information, so a tie is the best to be expected.
            lead = nats["Nestor"] - nats[name]
            speedup = times[name].mean() / times["Nestor"].mean()
            print(
                f"    Nestor leads by {lead.mean():+.3f} ± {stderr(lead):.3f} nats, "
                f"bar 0 within two standard errors {verdict(lead.mean() > -2 * stderr(lead))}; "
                f"{speedup:.1f} times as fast, bar {BAR_SPEEDUP} {verdict(speedup >= BAR_SPEEDUP)}"
            )


def keep_freed_memory() -> None:
    """Otherwise half of questplus's time on its finest grid goes to page faults in temporaries."""
    trim_threshold, mmap_threshold = -1, -3  # as in glibc's malloc.h
    for option in trim_threshold, mmap_threshold:
        ctypes.CDLL(None).mallopt(option, 32 << 20)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--episodes", type=int, default=50, help="of each example")
    parser.add_argument("--observers", type=int, default=200, help="in the psychometric task")
    arguments = parser.parse_args()
    os.environ["NESTOR_LIBRARY_FOLDER"] = str(arguments.nestor.parent)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    keep_freed_memory()
    sys.path.insert(0, str(ROOT / "python"))
    import nestor

    time_examples(nestor.Experiment, arguments.episodes)
    compare_with_quest(nestor.Experiment, arguments.observers)


if __name__ == "__main__":
    main()
