"""Short runs learn. The quality of full ones is measured in bench/."""

import re

import numpy as np
import pytest

from harness import NETWORK, ROOT, TINY, dataset, edit, nestor, summary, table, write
from harness.policies import assert_mean

LINE = "line.yaml --force --set parameters.noise=0.1"
EXAMPLES = {path.stem: path.read_text() for path in sorted(ROOT.glob("examples/*/*.yaml"))}
TRAINED = [name for name, text in EXAMPLES.items() if not re.search(r"(?m)^data:|\{end:", text)]


# The best design puts half of the points at each end: 1/2 log((1 + 8 / 0.01)^2).
# Five and three is 0.032 less.
def test_policy_and_static_baseline_find_the_optimal_design():
    run = f"{LINE} --set evaluate.episodes=512 --set evaluate.contrasts=0"
    trained = summary(f"train {run}", NETWORK)
    result = summary(f"evaluate {run} --policy line.train.h5")
    policy, baselines = result["policy"], result["baselines"]
    for figures in policy, baselines["static"]:
        assert_mean(figures, np.log(801), max_stderr=0.0035, slack=0.035)
    assert baselines["random"]["mean"] < policy["mean"] - 0.5
    assert policy["spce"] is None
    assert "beaten_by" not in policy
    assert (trained["policy"]["mean"], trained["stage_reward"]) == (policy["mean"], "gaussian")


# Four fixed questions give at most log 5 = 1.61 nats; halving gives nearly 4 log 2 = 2.77.
def test_policy_adapts_to_yes_or_no_outcomes():
    result = summary("train threshold.yaml --set evaluate.episodes=1024", NETWORK)
    assert result["policy"]["mean"] > 2.2
    assert result["policy"]["upper"] < 2.78
    assert result["stage_reward"] == "averaged"


# The same threshold, with answers spread over many orders of magnitude.
@pytest.mark.slow
def test_policy_reads_outcomes_with_a_heavy_tail():
    edit("threshold.c", "bernoulli(1 /", "lognormal(8 /")
    edit("threshold.c", "0.005))", "0.005)) - 8, 2")
    assert (
        summary("train threshold.yaml --set evaluate.episodes=1024", NETWORK)["policy"]["mean"]
        > 1.9
    )


def test_a_loose_gaussian_reward_is_dropped():
    write(
        "cliff.c",
        """
        #include <nestor/model.h>
        PARAMS(edge);
        ACTION(probe);
        OBSERVATION(depth);
        OBSERVE { sample(y->depth, normal(u->probe > p->edge ? 100 : 0, 1)); }
        """,
    )
    write(
        "cliff.yaml",
        """
        model: cliff.c
        priors: {edge: "uniform(0, 1)"}
        actions: {probe: [0, 1]}
        time: {horizon: 3}
        """,
    )
    assert summary(f"train cliff.yaml {TINY}", NETWORK)["stage_reward"] == "averaged"


# The best points are at the ends, so every score points outwards for ever.
def test_means_stay_within_reach_of_the_bounds():
    nestor(
        f"train {LINE} --set train.policy.kind=static --set train.learning_rate=0.03"
        " --set train.iterations=150 --set train.trajectories=64 --set evaluate.episodes=32"
    )
    sizes = np.abs(dataset("line.train.h5", "policy/weights")[:8])
    assert 1 < sizes.min() <= sizes.max() < 5


def test_a_policy_that_a_baseline_beats_is_reported():
    run = f"{LINE} --set evaluate.episodes=256 --set evaluate.contrasts=0"
    nestor(f"train {run} --set train.iterations=1", NETWORK)
    run = f"evaluate {run} --policy line.train.h5 --set 'evaluate.baselines=[random, prbs]'"
    assert "worse than the prbs baseline" in nestor(run).stdout
    assert summary(run)["policy"]["beaten_by"] == "prbs"


def test_slew_penalty_smooths_the_actions():
    def slew(penalty):
        nestor(
            f"train {LINE} --set train.policy.kind=static --set train.slew_penalty={penalty}"
            " --set train.iterations=80 --set train.trajectories=64 --set evaluate.episodes=32"
        )
        nestor("simulate line.yaml --force --policy line.train.h5")
        return np.sum(np.diff(table("line.simulate.csv")["place"], prepend=0) ** 2)

    assert slew(0) > 4
    assert slew(20) < 0.5


def test_every_example_is_listed_and_can_be_copied(folder):
    assert set(summary("example")["examples"]) == set(EXAMPLES)
    for name, text in EXAMPLES.items():
        nestor(f"example {name} copy/{name}")
        assert (folder / f"copy/{name}/{name}.yaml").read_text() == text


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAINED)
def test_every_example_trains_and_vectorises(name):
    nestor(f"example {name} copy")
    checked = summary(f"check copy/{name}.yaml")
    assert checked["methods"]["train"]["admitted"] is True
    nothing_hidden = name.endswith("-mdp") or name == "mountain-car"
    assert nothing_hidden or checked["vectorised"] is True
    result = summary(
        f"train copy/{name}.yaml --set train.iterations=2 --set train.trajectories=32"
        " --set evaluate.episodes=32 --set evaluate.contrasts=0 --set evaluate.samples=64"
    )
    assert result["iterations"] == 2
    assert result["policy"]["stderr"] > 0
    # An untrained network earns a negative return, where lookahead may already solve the task.
    network = result.get("candidates", {}).get("recurrent", result["policy"])
    if result["objective"] != "information_and_reward":
        assert (network["mean"] > 0) == (result["objective"] != "reward")
