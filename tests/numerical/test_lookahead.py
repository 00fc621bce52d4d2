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
    dataset,
    fails,
    nestor,
    refuses,
    summary,
    write,
)
from harness.rlimit import limited

LOOKAHEAD = "--set train.policy.kind=lookahead"


def entropy(chance):
    return special.entr(chance) + special.entr(1 - chance)


# What one answer of the bisection can carry, and does when the query is the median.
CAPACITY = entropy(0.5) - entropy(0.9)


class BisectionPosterior:
    """The exact posterior, whose density is constant between queries."""

    def __init__(self):
        self.edges, self.density = np.array([0.0, 1.0]), np.ones(1)

    def mass(self):
        return self.density * np.diff(self.edges)

    def expected_information(self, query):
        below = np.interp(query, self.edges, np.cumsum([0, *self.mass()]))
        return entropy(0.1 + 0.8 * below) - entropy(0.9)

    def observe(self, query, above):
        at = max(np.searchsorted(self.edges, query), 1)
        self.edges = np.insert(self.edges, at, query)
        self.density = np.insert(self.density, at - 1, self.density[at - 1])
        self.density[at:] *= 9 if above else 1 / 9
        self.density /= self.mass().sum()

    def moments(self):
        middle = (self.edges[1:] + self.edges[:-1]) / 2
        mean = self.mass() @ middle
        return mean, np.sqrt(self.mass() @ ((middle - mean) ** 2 + np.diff(self.edges) ** 2 / 12))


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
    position = np.genfromtxt("held.csv", delimiter=",", names=True)["position"]
    # The best push cancels the drift, and leaves one step's noise.
    assert np.sqrt(np.mean(position**2)) < 2 * 0.1


def test_a_policy_of_lookahead_alone_is_not_exported():
    nestor(f"train bisection.yaml {LOOKAHEAD} --set evaluate.episodes=16 -o alone.h5")
    refuses("needs the model", "export alone.h5 -o policy.c")


def test_a_live_posterior_is_the_exact_one_under_the_actions_really_applied():
    random = np.random.default_rng(1)
    exact = BisectionPosterior()
    process, send = start_experiment()
    with process:
        answer = send()
        for step in range(30):  # the horizon is 20
            query = answer["action"]["query"]
            assert exact.expected_information(query) > CAPACITY - 0.02
            assert_close(answer["expected_information"], CAPACITY, 0.02)
            query = 0.25 if step == 2 else query
            above = int(random.random() < (0.9 if query < 0.3 else 0.1))
            answer = send(observed={"above": above}, applied={"query": query})
            exact.observe(query, above)
            mean, sd = exact.moments()
            assert_close(answer["posterior"]["root"]["mean"], mean, 4 * sd / np.sqrt(256))
    assert process.returncode == 0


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


def log_dosing():
    nestor("act dosing.yaml --log log.csv", stdin="\n2.1\n5.3\n4.4\n")
    return Path("log.csv").read_text().splitlines(keepends=True)


def test_a_resumed_experiment_with_a_state_answers_as_it_did():
    lines = '{}\n{"observed": {"concentration": 2.1}}\n\n'  # a blank line takes no step
    before = nestor("act dosing.yaml --json --log log.csv", stdin=lines).stdout.splitlines()
    after = nestor("act dosing.yaml --json --log log.csv", stdin="{}\n").stdout.splitlines()
    assert (len(before), after) == (2, before[1:])


def test_a_missing_value_after_a_resume_is_a_step():
    rows = log_dosing()
    nestor("act dosing.yaml --log log.csv", stdin="NA\n")
    assert len(Path("log.csv").read_text().splitlines()) == len(rows) + 1


def test_a_log_that_has_lost_a_row_or_its_end_is_refused():
    rows = log_dosing()
    write("log.csv", "".join(rows[:2] + rows[3:]))
    refuses(r"log.csv:3: .* missing or out of order", "act dosing.yaml --log log.csv")
    write("log.csv", "".join(rows)[:-2])
    refuses(r"log.csv:5: .* cut short", "act dosing.yaml --log log.csv")


def test_a_full_disk_leaves_the_log_as_it_was():
    size = len("".join(log_dosing()))
    limit = limited(file_size=size + 7)
    fails("cannot write", "act dosing.yaml --log log.csv", stdin="3.9\n", **limit)


def test_an_experiment_stops_once_its_log_has_been_replaced():
    process, send = start_experiment("--log log.csv")
    with process:
        send()
        send(observed={"above": 1})
        saved = Path("log.csv").read_text()
        Path("log.csv").rename("log.csv~")
        write("log.csv", saved)
        answer, _ = process.communicate('{"observed": {"above": 1}}\n')
    assert (process.returncode, answer, Path("log.csv").read_text()) == (1, "", saved)
