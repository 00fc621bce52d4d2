"""Design and control by lookahead from the belief, and the choice among policies."""

import numpy as np

from harness import (
    assert_close,
    assert_estimate,
    assert_same_result,
    dataset,
    nestor,
    refuses,
    summary,
    table,
    write,
)
from harness.bisection import CAPACITY, BisectionPosterior

LOOKAHEAD = "--set train.policy.kind=lookahead"


def write_line(objective):
    """A slope with a standard normal prior, measured 4 times. The best place is always x = 2."""
    write(
        "slope.c",
        """
        #include <nestor/model.h>
        PARAMS(slope);
        ACTION(place);
        OBSERVATION(height);
        OBSERVE { sample(y->height, normal(p->slope * u->place, 1)); }
        """,
    )
    write(
        "slope.yaml",
        f"""
        model: slope.c
        priors: {{slope: "normal(0, 1)"}}
        actions: {{place: [-1, 2]}}
        time: {{horizon: 4}}
        train: {{objective: {objective}, policy: {{kind: lookahead}}}}
        """,
    )
    return 1 / (1 + 4 * 2**2)


def test_lookahead_reaches_the_information_of_the_best_linear_design():
    variance = write_line("information")
    policy = summary("train slope.yaml")["policy"]
    assert_estimate(policy["mean"], policy["stderr"], -0.5 * np.log(variance), max_stderr=0.05)


def test_lookahead_reaches_the_least_variance_and_reports_its_accuracy():
    sd = np.sqrt(write_line("variance"))
    slope = summary("train slope.yaml")["policy"]["parameters"]["slope"]
    assert_close(slope["sd"], sd, relative=0.02)
    assert_close(slope["rmse"], sd, relative=4 / np.sqrt(2 * 512))
    assert_close(slope["coverage"], 0.95, 4 * np.sqrt(0.95 * 0.05 / 512))


def test_lookahead_bisects_at_the_capacity_of_the_channel():
    policy = summary(f"train bisection.yaml {LOOKAHEAD} --set time.horizon=8")["policy"]
    assert_estimate(policy["mean"], policy["stderr"], 8 * CAPACITY, max_stderr=0.08)


def test_lookahead_looks_further_where_an_action_shows_only_later():
    write(
        "pipe.c",
        """
        #include <nestor/model.h>
        PARAMS(gain);
        STATE(inlet, outlet);
        ACTION(flow);
        OBSERVATION(reading);
        TRANSITION { next->inlet = u->flow; next->outlet = x->inlet; }
        OBSERVE { sample(y->reading, normal(p->gain * x->outlet, 1)); }
        """,
    )
    write(
        "pipe.yaml",
        """
        model: pipe.c
        priors: {gain: "normal(0, 1)"}
        actions: {flow: [-1, 2]}
        time: {horizon: 6}
        """,
    )
    policy = summary(f"train pipe.yaml {LOOKAHEAD}")["policy"]
    assert policy["depth"] > 1
    # At best, five readings see a flow of 2.
    best = 0.5 * np.log(1 + 5 * 2**2)
    assert_estimate(policy["mean"], policy["stderr"], best, max_stderr=0.05, slack=0.01 * best)


def test_lookahead_drives_a_noisy_hidden_state_as_the_best_design_does():
    write(
        "tank.c",
        """
        #include <nestor/model.h>
        PARAMS(gain);
        STATE(level);
        ACTION(flow);
        OBSERVATION(reading);
        TRANSITION { sample(next->level, normal(0.8 * x->level + p->gain * u->flow, 0.3)); }
        OBSERVE { sample(y->reading, normal(x->level, 0.3)); }
        """,
    )
    write(
        "tank.yaml",
        """
        model: tank.c
        priors: {gain: "normal(0, 1)"}
        actions: {flow: [-0.5, 1]}
        time: {horizon: 4}
        evaluate: {episodes: 256}
        """,
    )
    policy = summary(f"train tank.yaml {LOOKAHEAD}")["policy"]
    # The readings are linear in the gain, and tell most under a flow of 1 throughout.
    response = np.tril(0.8 ** np.subtract.outer(np.arange(4), np.arange(4)))
    signal = response.sum(axis=1)
    covariance = 0.3**2 * (response @ response.T + np.eye(4))
    best = 0.5 * np.log(1 + signal @ np.linalg.solve(covariance, signal))
    assert_estimate(policy["mean"], policy["stderr"], best, max_stderr=0.1)


def test_lookahead_gives_the_same_bits_on_any_number_of_ranks():
    options = f"{LOOKAHEAD} --set time.horizon=5 --set evaluate.episodes=48"
    nestor(f"train bisection.yaml {options} -o one.h5")
    nestor(f"train bisection.yaml {options} -o two.h5", ranks=2)
    assert_same_result("one.h5", "two.h5")


def test_auto_takes_lookahead_where_it_wins_and_still_stores_a_network():
    result = summary(
        "train bisection.yaml --set train.policy.kind=auto --set train.iterations=20 "
        "--set time.horizon=12 --set evaluate.episodes=128 -o auto.h5"
    )
    assert result["policy"]["kind"] == "lookahead"
    assert set(result["candidates"]) == {"recurrent", "static", "lookahead"}
    assert_estimate(
        result["policy"]["mean"], result["policy"]["stderr"], 12 * CAPACITY, max_stderr=0.2
    )
    done = nestor("act auto.h5", stdin="\n")
    assert 0 <= float(done.stdout) <= 1
    assert "Lookahead scored better" in done.stderr

    run = (
        "evaluate bisection.yaml --policy auto.h5 --force --set time.horizon=12"
        " --set evaluate.episodes=256 --set evaluate.baselines=random"
    )
    for kind, pilot in result["candidates"].items():
        policy = summary(f"{run} --set train.policy.kind={kind}")["policy"]
        error = np.hypot(policy["stderr"], pilot["stderr"])
        assert_estimate(policy["mean"], error, pilot["mean"], max_stderr=0.5)

    # A fixed design does not react to the answers.
    fixed = "act auto.h5 --run bisection.yaml --set time.horizon=12 --set train.policy.kind=static"
    assert nestor(fixed, stdin="\n0\n0\n").stdout == nestor(fixed, stdin="\n1\n1\n").stdout

    known = (
        "simulate bisection.yaml --set time.horizon=12 --set priors={} --set parameters.root=0.3"
    )
    assert "lookahead needs priors" in nestor(f"{known} --policy auto.h5").stderr


def test_lookahead_holds_an_unstable_system_near_the_cost_of_the_optimal_regulator():
    write(
        "runaway.c",
        """
        #include <nestor/model.h>
        STATE(position);
        ACTION(push);
        TRANSITION { sample(next->position, normal(1.5 * x->position + u->push, 0.1)); }
        REWARD { return -x->position * x->position; }
        """,
    )
    write(
        "runaway.yaml",
        """
        model: runaway.c
        actions: {push: [-1, 1]}
        time: {horizon: 40}
        train: {policy: {kind: lookahead}}
        simulate: {episodes: 64}
        """,
    )
    nestor("train runaway.yaml --set evaluate.episodes=16 -o held.h5")
    nestor("simulate runaway.yaml --policy held.h5 -o held.csv")
    position = table("held.csv")["position"]
    # The best push cancels the drift, and leaves one step's noise.
    assert np.sqrt(np.mean(position**2)) < 2 * 0.1


def test_lookahead_does_not_put_off_a_reward_that_is_earned_once():
    write(
        "harvest.c",
        """
        #include <nestor/model.h>
        STATE(cut, yield);
        ACTION(reap);
        TRANSITION {
            next->cut = fmax(x->cut, u->reap);
            next->yield = next->cut - x->cut;
        }
        REWARD { return x->yield; }
        """,
    )
    write(
        "harvest.yaml",
        """
        model: harvest.c
        actions: {reap: {values: [0, 1]}}
        time: {horizon: 60, discount: 0.95}
        evaluate: {episodes: 16}
        """,
    )
    assert_close(summary(f"train harvest.yaml {LOOKAHEAD}")["policy"]["mean"], 1, 1e-9)


def test_a_policy_of_lookahead_alone_is_not_exported():
    nestor(f"train bisection.yaml {LOOKAHEAD} --set evaluate.episodes=16 -o alone.h5")
    refuses("needs the model", "export alone.h5 -o policy.c")


def test_the_bounds_on_bisection_are_those_of_the_exact_posterior():
    run = "evaluate bisection.yaml --set evaluate.baselines=lookahead --set evaluate.episodes=32"
    nestor(f"{run} -o found.h5")
    outcomes, actions, lower, upper = (
        dataset("found.h5", f"baselines/lookahead/{name}", missing=name == "outcomes")
        for name in ("outcomes", "actions", "sampled_lower_term", "sampled_upper_term")
    )
    divergences = []
    for queries, answers in zip(actions[:, :, 0], outcomes[:, 1:, 0], strict=True):
        exact = BisectionPosterior()
        for query, above in zip(queries, answers, strict=True):
            exact.observe(query, above)
        divergences.append(exact.mass() @ np.log(exact.density))
    for terms in (lower, upper):
        error = terms - divergences
        assert_estimate(error.mean(), error.std() / np.sqrt(error.size), 0, max_stderr=0.02)
