"""Islands that interact, within a rank and across ranks."""

import json
import subprocess

import pytest

from harness import BUILD, NETWORK, ROOT, TINY, assert_same_result, refuses, summary
from harness.policies import assert_mean

# As tests/programs/linear_gaussian.c numbers them.
NO_INTERACTION, FOREST, GLOBAL, DOUBLE_BOOTSTRAP = range(4)


def likelihood_ratios(replicates, ranks=None):
    """A record for each interaction and scheme, whose mean is its likelihood over Kalman's."""
    launcher = [ROOT / "scripts/launch-ranks", str(ranks)] if ranks else []
    line = [*launcher, BUILD / "tests/linear_gaussian", str(replicates)]
    output = subprocess.check_output(line, stdin=subprocess.DEVNULL, text=True, timeout=600)
    records = [json.loads(text) for text in output.splitlines()]
    assert len(records) == 28
    return records


@pytest.mark.without_nestor
def test_every_interaction_and_scheme_is_unbiased_against_kalman():
    metropolis_bias = {}
    for record in likelihood_ratios(2000):
        interaction, steps = record["interaction"], record["metropolis_steps"]
        assert record["stderr"] < 0.02
        assert (interaction != NO_INTERACTION) == (record["migrations"] > 0.5)
        if interaction in (FOREST, GLOBAL):
            assert record["least_ess"] > 0.8 - 1e-12
        if steps in (0, 32):
            assert_mean(record, 1, max_stderr=0.02)
        metropolis_bias[interaction, steps] = abs(record["mean"] - 1)

    # Metropolis resampling with few steps is biased, and this test has the power to show it.
    for interaction in NO_INTERACTION, FOREST, GLOBAL, DOUBLE_BOOTSTRAP:
        assert metropolis_bias[interaction, 1] > 0.1
        assert metropolis_bias[interaction, 4] < metropolis_bias[interaction, 1] / 2


@pytest.mark.without_nestor
@pytest.mark.parametrize("ranks", [2, 3, 5, 8, 13])
def test_the_filter_gives_the_same_bits_on_any_ranks(ranks):
    assert likelihood_ratios(4, ranks) == likelihood_ratios(4)


# Two recurrent layers of odd widths, and a tempering at which particles move at most steps.
@pytest.mark.parametrize(
    ("interaction", "scheme"),
    [("forest", "systematic"), ("global", "residual"), ("double_bootstrap", "stratified")],
)
def test_training_gives_the_same_bits_on_any_ranks(interaction, scheme):
    run = (
        "train pendulum.yaml --force --set time.horizon=16 --set evaluate.episodes=2"
        " --set 'train={iterations: 4, trajectories: 84, tempering: 60}'"
        " --set 'train.policy.recurrent=[5, 3]' --set islands.size=4 --set islands.threshold=0.8"
        f" --set islands.interaction={interaction} --set islands.resampling={scheme} {NETWORK}"
    )
    timing = summary(f"{run} --threads 2 -o alone.h5")["timing"]
    assert timing["migrations"] > 6
    assert timing["particle_bytes"] == timing["sum_bytes"] == 0
    for ranks in 2, 3, 5, 8:
        timing = summary(f"{run} -o shared.h5", ranks=ranks)["timing"]
        assert min(timing["particle_bytes"], timing["sum_bytes"], timing["communicate_seconds"]) > 0
        assert_same_result("alone.h5", "shared.h5")


@pytest.mark.slow
def test_interacting_islands_learn():
    run = (
        "train pendulum.yaml --force --set train.iterations=80 --set train.tempering=8"
        f" --set time.horizon=25 --set evaluate.episodes=1024 --set islands.size=8 {NETWORK}"
    )
    apart = summary(f"{run} --set islands.interaction=none", ranks=2)
    forest = summary(f"{run} --set islands.interaction=forest", ranks=2)
    assert forest["timing"]["migrations"] > 20
    assert forest["policy"]["mean"] > 0.95 * apart["policy"]["mean"] > 0


def test_a_step_with_no_interaction_sends_sixteen_bytes_an_island():
    run = f"train line.yaml --force {TINY} --set train.iterations=1 --set islands.threshold=0.001"
    run += f" {NETWORK}"
    apart = summary(f"{run} --set islands.interaction=none", ranks=2)["timing"]
    forest = summary(f"{run} --set islands.interaction=forest", ranks=2)["timing"]
    assert forest["particle_bytes"] == 0
    # Five islands report before each of 8 steps, and at the end.
    assert forest["sum_bytes"] - apart["sum_bytes"] == 5 * 16 * 9


def test_a_huge_interacting_run_is_refused_at_once():
    refuses(
        "needs .* of memory .* lower train.trajectories",
        "train pendulum.yaml --set train.trajectories=1e9 --set islands.interaction=forest",
    )
