"""Design with a hidden state, targets, costs and chosen times, against closed forms."""

import json

import numpy as np
import pytest

from harness import NETWORK, assert_close, edit, nestor, refuses, summary, table, write
from harness.policies import assert_mean, baseline, gap

STEADY_TANK = "tank.yaml --set 'actions.inflow=[1, 1]'"
TANK_NOISE = " + draw(normal(0, 0.3));"


def tank_information(level_sd=0.3, gauge_sd=0.5, *, target=None, inflow=1):
    """From the joint normal distribution of the six gauges, at a steady inflow."""
    response = np.tril(0.8 ** np.subtract.outer(np.arange(6), np.arange(6)))
    noise = level_sd**2 * response @ response.T + gauge_sd**2 * np.eye(6)
    design = np.column_stack([inflow * response.sum(axis=1), np.ones(6)])
    covariance = np.linalg.inv(np.eye(2) + design.T @ np.linalg.solve(noise, design))
    index = {"gain": 0, "bias": 1}.get(target)
    return -np.log(covariance[index, index] if target else np.linalg.det(covariance)) / 2


def assert_bounds_hold(figures, exact, lower="lower", upper="upper", max_stderrs=(0.15, 0.15)):
    below, above = figures[f"{lower}_stderr"], figures[f"{upper}_stderr"]
    assert np.less([below, above], max_stderrs).all()
    assert figures[lower] - 4 * below < exact < figures[upper] + 4 * above


HIDDEN = (
    f"{STEADY_TANK} --set evaluate.episodes=512 --set evaluate.samples=48"
    " --set evaluate.particles=64"
)


def test_bounds_hold_with_a_hidden_state():
    figures = baseline("random", f"{HIDDEN} --set evaluate.contrasts=16")
    exact = tank_information()
    assert_mean(figures, exact, max_stderr=0.07, slack=0.05)
    assert gap(figures) < 0.3
    assert_bounds_hold(figures, exact)
    assert_bounds_hold(figures, exact, "spce", "snmc", max_stderrs=(0.08, 2.5))


def test_bounds_hold_for_one_target_with_a_hidden_state():
    figures = baseline("random", f"{HIDDEN} --set train.targets=gain")
    assert_mean(figures, tank_information(target="gain"), max_stderr=0.07, slack=0.15)
    assert 0 < figures["upper"] - figures["lower"] < 0.4


@pytest.fixture
def still_tank():
    """No noise in the level, and a sharp gauge. No particle filter of this size could follow it."""
    edit("tank.c", TANK_NOISE, ";")
    edit("tank.c", ", 0.5))", ", 0.001))")
    return f"train {STEADY_TANK} --set train.trajectories=64 --set evaluate.episodes=256 {NETWORK}"


@pytest.mark.parametrize(
    ("target", "max_gap", "max_stderr"), [(None, 0.01, 0.005), ("gain", 0.02, 0.05)]
)
def test_a_hidden_state_without_noise_has_exact_likelihoods(
    still_tank, target, max_gap, max_stderr
):
    result = summary(f"{still_tank} --set train.iterations=1 --set train.targets={target or 'all'}")
    exact = tank_information(0, 0.001, target=target)
    assert result["method"] == "smc2"
    assert_close(result["reward"], exact, 0.2)
    assert_mean(result["policy"], exact, max_stderr=max_stderr)
    assert gap(result["policy"]) < max_gap
    assert "particles" not in result["policy"]


@pytest.mark.parametrize(("options", "method"), [("", "smc2"), ("--set train.method=npf", "npf")])
def test_training_without_noise_goes_on_by_its_first_method(still_tank, options, method):
    nestor(f"{still_tank} --set train.iterations=1 {options}")
    result = summary(f"{still_tank} --set train.iterations=2")
    assert (result["resumed_from"], result["method"]) == (1, method)


# The reference is E[1/2 log det(I + prior covariance x Fisher information)], which is approximate.
def test_bounds_are_tight_for_a_differential_equation():
    figures = baseline(
        "random",
        "house.yaml --set 'actions.power=[3, 3]'"
        " --set evaluate.episodes=256 --set evaluate.samples=512",
    )
    assert_mean(figures, 8.29, max_stderr=0.1, slack=0.05)
    assert gap(figures) < 0.02


# Only a steady inflow reaches the noise, so random trials do not.
def test_noise_that_the_audit_misses_is_still_filtered():
    edit("tank.c", "STATE(level", "STATE(level, steady")
    edit(
        "tank.c",
        TANK_NOISE,
        """;
        next->steady += fabs(u->inflow - 0.5) < 0.05;
        if (next->steady == 6)
            sample(next->level, normal(next->level, 1));""",
    )
    done = nestor(
        "train tank.yaml --json --set train.policy.kind=static --set train.iterations=1"
        " --set train.trajectories=32 --set 'evaluate={episodes: 32, samples: 16, particles: 16}'"
    )
    assert "starting again with particle filters" in done.stderr
    assert json.loads(done.stdout)["policy"]["particles"] == 16


# Eight readings of intercept + slope leave the slope a variance of 9 / 17.
def test_bounds_hold_for_some_targets():
    figures = baseline(
        "random",
        "line.yaml --set 'train.targets=[slope]' --set parameters.noise=1"
        " --set 'actions.place=[1, 1]' --set evaluate.episodes=1024",
    )
    assert_mean(figures, np.log(17 / 9) / 2, max_stderr=0.02)
    assert gap(figures) < 0.01


# On [0, 1] the intercept is best measured at 0 alone, for 1/2 log(1 + 8 / 0.01).
@pytest.mark.parametrize("method", ["smc2", "npf", "exact"])
def test_targets_change_the_design(method):
    result = summary(
        "train line.yaml --set parameters.noise=0.1 --set 'actions.place=[0, 1]'"
        " --set 'train={targets: intercept, iterations: 100, trajectories: 64}'"
        f" --set train.method={method} --set evaluate.episodes=512 --set evaluate.contrasts=0",
        NETWORK,
    )
    assert result["method"] == method
    assert_mean(result["policy"], np.log(801) / 2, max_stderr=0.004, slack=0.02)


# Any inflow confounds the bias with the gain, so the best design has none.
def test_a_design_with_a_hidden_state_is_learnt():
    result = summary(
        "train tank.yaml --set 'train={targets: bias, iterations: 60, trajectories: 64}'"
        " --set 'evaluate={episodes: 256, samples: 48, particles: 32}'",
        NETWORK,
    )
    assert result["method"] == "npf"
    nestor("simulate tank.yaml --policy tank.train.h5 --set simulate.episodes=20")
    assert np.nanmean(table("tank.simulate.csv")["inflow"]) < 0.02
    assert_bounds_hold(result["policy"], tank_information(target="bias", inflow=0))


# The information is near 1/2 log(1 + (4 t exp(-t / 2))^2), which peaks at t = 2.
# Less t / 2, it peaks at t = 0.915.
DECAY = (
    "train decay.yaml --set train.iterations=150 --set train.trajectories=64"
    f" --set evaluate.episodes=256 {NETWORK}"
)


def test_an_action_chooses_the_time():
    policy = summary(DECAY)["policy"]
    assert_mean(policy, np.log1p((8 / np.e) ** 2) / 2, max_stderr=0.005, slack=0.01)
    assert "reward" not in policy
    nestor("simulate decay.yaml --policy decay.train.h5")
    episode = table("decay.simulate.csv")
    assert_close(episode["time"], 2, 0.3)
    assert_close(episode["time"], episode["wait"], 1e-10)


def test_a_chosen_time_is_paid_for():
    policy = summary(f"{DECAY} --set train.objective=information_and_reward")["policy"]
    assert_close(policy["reward"], -0.915 / 2, 0.06)
    assert_close(policy["mean"], policy["lower"] + policy["reward"], 1e-12)


def test_a_chosen_interval_is_cut_into_steps():
    write(
        "clock.c",
        """
        #include <nestor/model.h>
        STATE(calls, clock, begun);
        COUNTERS(calls);
        ACTION(wait);
        TRANSITION { next->calls += 1; next->clock += dt; next->begun = t + dt; }
        """,
    )
    write(
        "clock.yaml",
        """
        model: clock.c
        actions: {wait: [0.1, 3]}
        time: {interval: wait, step: 0.5, start: 10, horizon: 40}
        """,
    )
    nestor("simulate clock.yaml")
    episode = table("clock.simulate.csv")
    times, waits = episode["time"][1:], episode["wait"][:-1]
    assert len(waits) == 40
    assert_close(times, 10 + np.cumsum(waits), 1e-10)
    assert_close(episode["clock"][1:], times - 10, 1e-10)
    assert_close(episode["begun"][1:], times, 1e-10)
    assert_close(episode["calls"][1:], np.ceil(waits / 0.50005))


REFUSALS = {
    "pendulum.yaml --set train.method=exact": (
        "^pendulum.c:13: the method .exact. needs normal noise"
    ),
    "threshold.yaml --set train.method=exact": (
        "needs normal or lognormal priors, which 'level' lacks"
    ),
    "tank.yaml --set train.method=smc2": "the state is hidden.* use npf",
    "line.yaml --set train.targets=slop": "did you mean 'slope'",
    "line.yaml --set 'train.targets=[slope, noise]'": "'noise' is known already",
    "decay.yaml --set time.interval=wiat": "did you mean 'wait'",
    "decay.yaml --set 'actions.wait=[0, 1]'": "must start above 0",
}


@pytest.mark.parametrize("run", REFUSALS)
def test_designs_that_cannot_be_done_are_refused(run):
    refuses(REFUSALS[run], f"train {run}")


def test_a_reading_of_a_hidden_state_without_noise_is_refused():
    edit("tank.c", "sample(y->gauge, normal(x->level + p->bias, 0.5));", "y->gauge = x->level;")
    refuses("'gauge' is observed without noise but depends on the hidden state", "train tank.yaml")
