"""Live experiments: the posterior after each observation, and the log."""

import json
import subprocess
from pathlib import Path

import numpy as np

from harness import assert_close, command_line, fails, nestor, refuses, summary, write
from harness.bisection import CAPACITY, BisectionPosterior
from harness.rlimit import limited


def start_experiment(options="", run="bisection.yaml"):
    process = subprocess.Popen(
        command_line(f"act {run} --json {options}"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def send(**line):
        process.stdin.write(json.dumps(line) + "\n")
        process.stdin.flush()
        return json.loads(process.stdout.readline())

    return process, send


def start_gauge(mean, prior, sd):
    """An experiment on one unknown, whose reading is normal about `mean`."""
    write(
        "gauge.c",
        f"""
        #include <nestor/model.h>
        PARAMS(theta);
        ACTION(setting);
        OBSERVATION(reading);
        OBSERVE {{ sample(y->reading, normal({mean}, {sd})); }}
        """,
    )
    write(
        "gauge.yaml",
        f"""
        model: gauge.c
        priors: {{theta: "{prior}"}}
        actions: {{setting: [0, 1]}}
        time: {{horizon: 20}}
        """,
    )
    return start_experiment(run="gauge.yaml")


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


def test_two_modes_last_until_an_observation_tells_them_apart():
    process, send = start_gauge("pow(p->theta - u->setting, 2)", "normal(0, 1)", 0.01)
    with process:
        send()
        for _ in range(15):
            answer = send(observed={"reading": 1.44}, applied={"setting": 0})
        theta = answer["posterior"]["theta"]
        assert_close([theta["low"], theta["high"]], [-1.2, 1.2], 0.01)
        # The next reading should settle the sign, which is worth log 2.
        assert answer["expected_information"] > 0.9 * np.log(2)
        answer = send(observed={"reading": 2.2**2}, applied={"setting": 1})
        assert_close(answer["posterior"]["theta"]["mean"], -1.2, 0.002)


def test_a_surprise_brings_back_a_mode_that_the_belief_had_dropped():
    # At setting 0 the sign shows faintly, and at 1 plainly.
    mean = "fabs(p->theta) + (0.001 + u->setting) * (p->theta > 0)"
    process, send = start_gauge(mean, "normal(0, 1)", 0.0001)
    with process:
        send()
        answer = send(observed={"reading": 1}, applied={"setting": 0})
        assert answer["posterior"]["theta"]["low"] < 0
        answer = send(observed={"reading": 1}, applied={"setting": 1})
        assert_close(answer["posterior"]["theta"]["mean"], -1, 0.001)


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
