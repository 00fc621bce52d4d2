"""Lookahead from the posterior, the choice among policies, and live experiments."""

import json
import subprocess
from pathlib import Path

import numpy as np
from scipy import special

from harness import (
    assert_close,
    assert_estimate,
    assert_same_result,
    command_line,
    nestor,
    refuses,
    summary,
    write,
)

LOOKAHEAD = "--set train.policy.kind=lookahead"
GRID = (np.arange(200_000) + 0.5) / 200_000


def entropy(chance):
    return special.entr(chance) + special.entr(1 - chance)


# What one answer of the bisection can carry, and does when the query is the median.
CAPACITY = entropy(0.5) - entropy(0.9)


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


def start_experiment(options=""):
    process = subprocess.Popen(
        command_line(f"act bisection.yaml --json {options}"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def send(**line):
        process.stdin.write(json.dumps(line) + "\n")
        process.stdin.flush()
        return json.loads(process.stdout.readline())

    return process, send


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


def test_a_policy_of_lookahead_alone_is_not_exported():
    nestor(f"train bisection.yaml {LOOKAHEAD} --set evaluate.episodes=16 -o alone.h5")
    refuses("needs the model", "export alone.h5 -o policy.c")


def test_a_live_posterior_matches_an_exact_grid_under_the_actions_really_applied():
    random = np.random.default_rng(1)
    weight = np.full(GRID.size, 1 / GRID.size)
    process, send = start_experiment()
    with process:
        answer = send()
        for step in range(25):  # the horizon is 20
            query = answer["action"]["query"]
            chance = np.where(query < GRID, 0.9, 0.1)
            assert entropy(weight @ chance) - entropy(0.9) > CAPACITY - 0.02
            assert_close(answer["expected_information"], CAPACITY, 0.02)
            query = 0.25 if step == 2 else query
            above = int(random.random() < (0.9 if query < 0.3 else 0.1))
            answer = send(observed={"above": above}, applied={"query": query})
            weight *= np.where((query < GRID) == above, 0.9, 0.1)
            weight /= weight.sum()
            mean = weight @ GRID
            sd = np.sqrt(weight @ (GRID - mean) ** 2)
            assert_close(answer["posterior"]["root"]["mean"], mean, 4 * sd / np.sqrt(256))
    assert process.returncode == 0


def test_a_killed_experiment_resumes_from_its_log_which_is_valid_data():
    process, send = start_experiment("--log log.csv")
    with process:
        send()
        for above in (1, 0, 0, 1):
            last = send(observed={"above": above})
        process.kill()
    assert len(Path("log.csv").read_text().splitlines()) == 1 + 4
    process, send = start_experiment("--log log.csv")
    with process:
        assert send() == last
    root = summary("fit bisection.yaml --set data=log.csv")["parameters"]["root"]
    assert_close(root["estimate"], last["posterior"]["root"]["mean"], 0.25 * root["sd"])


def test_a_refused_observation_changes_nothing():
    clean = nestor("act bisection.yaml", stdin="\n1\n0\n")
    done = nestor("act bisection.yaml", stdin="\n1\n7\n0\n", status=2)
    assert len(clean.stdout.split()) == 3
    assert done.stdout == clean.stdout


def test_a_file_that_is_no_log_is_left_alone():
    write("notes.csv", "day,rain\n1,2\n")
    refuses("not a log of this experiment", "act bisection.yaml --log notes.csv")
