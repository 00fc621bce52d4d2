"""Live experiments: the posterior after each observation, and the log."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from harness import (
    assert_close,
    assert_estimate,
    command_line,
    edit,
    fails,
    nestor,
    refuses,
    summary,
    table,
    write,
)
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


def answers_to(model, run, lines, status=0):
    """The first answer of an experiment, and then those to `lines`."""
    write("m.c", f"#include <nestor/model.h>\n{model}\n")
    write("m.yaml", f"model: m.c\ntime: {{horizon: 100}}\n{run}\n")
    text = "".join(json.dumps(line) + "\n" for line in [{}, *lines])
    done = nestor("act m.yaml --json", stdin=text, status=status)
    return [json.loads(line) for line in done.stdout.splitlines()]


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
    assert len(Path("log.csv").read_text().splitlines()) == 1 + 4 + 1
    process, send = start_experiment("--log log.csv")
    with process:
        assert send() == last
    root = summary("fit bisection.yaml --set data=log.csv")["parameters"]["root"]
    assert_close(root["estimate"], last["posterior"]["root"]["mean"], 0.25 * root["sd"])


def test_a_resumed_experiment_keeps_its_pending_action_under_other_settings():
    issued = nestor("act bisection.yaml --log log.csv", stdin="\n1\n").stdout.split()
    nestor("act bisection.yaml --log log.csv --set 'priors.root=beta(2, 9)'", stdin="0\n")
    log = table("log.csv")
    assert_close(log["query"][:2], np.array(issued, dtype=float), 1e-12)
    assert list(log["above"][:2]) == [1, 0]


def test_an_outcome_may_be_typed_into_the_pending_row():
    typed = nestor("act bisection.yaml --log typed.csv", stdin="\n1\n0\n").stdout.split()
    nestor("act bisection.yaml --log log.csv", stdin="\n1\n")
    edit("log.csv", "2,,", "2,0,")
    assert nestor("act bisection.yaml --log log.csv", stdin="\n").stdout.split() == typed[-1:]
    assert Path("log.csv").read_text() == Path("typed.csv").read_text()


def test_a_value_that_the_action_does_not_measure_is_refused():
    answers = answers_to(
        """
        PARAMS(theta);
        ACTION(choice);
        OBSERVATION(rough, fine);
        OBSERVE {
            if (u->choice == 0) sample(y->rough, normal(p->theta, 1));
            else sample(y->fine, normal(p->theta, 0.1));
        }
        """,
        'priors: {theta: "normal(0, 1)"}\nactions: {choice: {values: [0, 1]}}',
        [{"observed": {"rough": 1}}, {"observed": {"rough": 1}, "applied": {"choice": 0}}],
        status=2,
    )
    assert answers[0]["action"] == {"choice": 1}
    assert "does not measure rough" in answers[1]["error"]
    assert_close(answers[2]["posterior"]["theta"]["mean"], 0.5, 4 * np.sqrt(0.5 / 512))


def test_only_a_gross_outlier_is_flagged():
    process, send = start_gauge("p->theta", "normal(0, 1e6)", 1e6)
    with process:
        send()
        flags = [send(observed={"reading": z * 1e6})["outlier"] for z in (4, 0, 1, 40, 1)]
    assert flags[:4] == [False, False, False, True]


def mutual_information(chances):
    """Of a table [unknown][outcome] of joint probabilities."""
    marginals = (special.entr(chances.sum(axis)).sum() for axis in (0, 1))
    return sum(marginals) - special.entr(chances).sum()


GRID = np.linspace(-10, 13, 2001)
COUNTS = np.arange(60)


@pytest.mark.parametrize(
    ("observe", "prior", "best", "joint"),
    [
        pytest.param(
            "if (p->theta) sample(y->z, student_t(30, u->x, 1)); else sample(y->z, normal(0, 1));",
            "bernoulli(0.5)",
            3,
            np.array([stats.norm.pdf(GRID), stats.t.pdf(GRID, 30, 3)]),
            id="family",
        ),
        pytest.param(
            "sample(y->z, binomial(p->theta, 0.3 * u->x));",
            "poisson(10)",
            3,
            stats.poisson.pmf(COUNTS, 10)[:, None] * stats.binom.pmf(COUNTS, COUNTS[:, None], 0.9),
            id="support",
        ),
    ],
)
def test_the_kind_of_outcome_may_depend_on_an_unknown(observe, prior, best, joint):
    model = f"PARAMS(theta);\nACTION(x);\nOBSERVATION(z);\nOBSERVE {{ {observe} }}"
    run = f'priors: {{theta: "{prior}"}}\nactions: {{x: [0.1, 3]}}'
    answers = answers_to(model, run, [{}] * 63)  # missing values leave the prior as it is
    assert_close(np.quantile([answer["action"]["x"] for answer in answers], 0.1), best, 0.1)
    nats = np.array([answer["expected_information"] for answer in answers])
    exact = mutual_information(joint / joint.sum())
    # The belief's 1,024 particles are the same in every answer, which gives the slack.
    assert_estimate(nats.mean(), stats.sem(nats), exact, max_stderr=0.03, slack=0.05 * exact)


def test_a_sensor_sharper_than_the_particles_resolve_is_still_used_best():
    answers = answers_to(
        "PARAMS(theta);\nACTION(x);\nOBSERVATION(z);\n"
        "OBSERVE { sample(y->z, normal(p->theta * u->x, 1e-4)); }",
        'priors: {theta: "normal(0, 1)"}\nactions: {x: [0, 10]}',
        [{}] * 15,
    )
    assert {answer["action"]["x"] for answer in answers} == {10}
    nats = [answer["expected_information"] for answer in answers]
    assert_close(np.mean(nats), np.log(10 / 1e-4), relative=0.15)


@pytest.mark.parametrize(
    ("prior", "objective", "nats"),
    [("bernoulli(0.5)", "information", np.log(2)), ("normal(0, 0.2)", "variance", np.log(3) / 2)],
)
def test_the_expected_information_is_about_the_targets(prior, objective, nats):
    answers = answers_to(
        "PARAMS(theta, offset);\nACTION(x);\nOBSERVATION(z);\n"
        "OBSERVE { sample(y->z, normal(p->theta * u->x + p->offset, 0.1)); }",
        f'priors: {{theta: "{prior}", offset: "normal(0, 0.1)"}}\nactions: {{x: [0, 1]}}\n'
        f"train: {{targets: theta, objective: {objective}}}",
        [],
    )
    assert_close(answers[0]["expected_information"], nats, 0.06)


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
