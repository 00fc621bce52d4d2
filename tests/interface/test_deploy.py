"""`act`, and the C that `export` writes."""

import os
import re
import select
import subprocess

import numpy as np
import pytest

from harness import (
    NETWORK,
    ROOT,
    assert_close,
    command_line,
    dataset,
    nestor,
    refuses,
    summary,
    table,
)
from harness.stored import use_stored

QUICK = (
    "--set train.iterations=25 --set train.trajectories=32"
    " --set 'evaluate={episodes: 3, contrasts: 0, samples: 16, particles: 16, baselines: []}'"
)


def numbers(text):
    return np.loadtxt(text.splitlines(), delimiter=",", ndmin=2)


def build_export():
    """Exports policy.h5, and compiles it strictly into the program `exported`."""
    nestor("export policy.h5 -o policy.c")
    strict = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
    subprocess.check_call(["gcc", *strict, "-c", "policy.c"])
    driver = ROOT / "tests/programs/drive_export.c"
    subprocess.check_call(["gcc", "-I.", driver, "policy.o", "-lm", "-o", "exported"])


def exported_actions(lines):
    return numbers(subprocess.check_output("./exported", input=lines, text=True))


@pytest.mark.parametrize(
    ("name", "horizon", "policy"),
    [
        ("rover", 6, "--set 'train.policy={kind: recurrent, recurrent: [9, 5], head: [11, 3]}'"),
        ("lqg", 9, "--set train.policy.kind=linear"),
        ("lever", 5, "--set train.policy.kind=feedforward"),
        ("lqg", 9, "--set train.policy.kind=static"),
        ("dosing", 4, NETWORK),
    ],
)
def test_act_and_exported_c_give_the_actions_of_evaluate(name, horizon, policy):
    run = f"{name}.yaml {QUICK} --set time.horizon={horizon} {policy}"
    nestor(f"train {run} -o policy.h5")
    nestor(f"evaluate {run} --policy policy.h5 -o scores.h5")
    expected = dataset("scores.h5", "/policy/actions").reshape(3 * horizon, -1)
    assert len(np.unique(expected, axis=0)) > 2
    lines = "".join(
        "".join(",".join(map(str, row)).replace("nan", "") + "\n" for row in episode) + "reset\n"
        for episode in dataset("scores.h5", "/policy/outcomes", missing=True)
    )

    actions = numbers(nestor("act policy.h5", stdin=lines).stdout)
    assert actions.shape == expected.shape
    single_precision = 1e-4 * np.hypot(1, expected)
    assert_close(actions, expected, single_precision)
    build_export()
    assert_close(exported_actions(lines), actions, single_precision)


def test_exported_c_needs_only_libm_and_keeps_within_its_bounds():
    nestor(f"train dosing.yaml {QUICK} --set time.horizon=4 -o policy.h5", NETWORK)
    build_export()
    needs = re.findall(r"U (\S+)", subprocess.check_output(["nm", "-u", "policy.o"], text=True))
    assert needs
    allowed = "asinhf|exp|log|fm(in|ax)f?|mem(set|cpy)|__stack_chk_fail"
    assert [symbol for symbol in needs if not re.fullmatch(allowed, symbol)] == []

    actions = exported_actions("\ninf\n-1e308\nnan\nreset\n5\n1e308\n-inf\ninf\n")
    assert actions.shape == (8, 2)
    assert ((actions >= [0, 0.25]) & (actions <= [400, 12])).all()


def test_an_export_is_named_for_its_file():
    use_stored(2)
    assert summary("export decay.policy.h5 -o '2 odd*$ name.c'")["prefix"] == "policy_2_odd___name"
    subprocess.check_call(["gcc", "-c", "2 odd*$ name.c"])
    refuses("name.c: this file exists", "export decay.policy.h5 -o '2 odd*$ name.c'")
    refuses("must end in .c", "export decay.policy.h5 -o policy.h")


@pytest.fixture
def clean_actions():
    """Trains policy.h5, which reads two observations, and returns its answers to tidy lines."""
    nestor(f"train light-dark.yaml {QUICK} --set time.horizon=4 -o policy.h5", NETWORK)
    actions = nestor("act policy.h5", stdin="1,2\n0.5,\nNA,NaN\n3,4\nreset\n1,2\n").stdout
    lines = actions.splitlines()
    assert len(lines) == 5
    assert lines[0] == lines[-1] != lines[1]
    return actions


def test_act_reads_lines_as_people_save_them(clean_actions):
    lines = (
        '\ufeffSeen_East, seen_north\r\n "1" , 2e0 \r\n1/2;na\r\nNA\t\r\n3,4,\r\n RESET ,\r\n1,2'
    )
    assert nestor("act policy.h5", stdin=lines).stdout == clean_actions


def test_act_refuses_a_malformed_line_and_keeps_its_state(clean_actions):
    lines = '1,2\n7\n\n7,east\n7,5;8\ninf,1\n"7,8\n0.5,\n7\0,8\nNA,NaN\n3,4\n5,6\n7,8\nreset\n1,2\n'
    done = nestor("act policy.h5", stdin=lines, status=2)
    assert done.stdout == clean_actions
    refused = [int(line) for line in re.findall(r"(?m)^stdin:(\d+)", done.stderr)]
    assert refused == [2, 3, 4, 5, 6, 7, 9, 13]
    assert "stdin:4: 'east' is not a finite number for seen_north" in done.stderr
    assert "stdin:13: the episode is over" in done.stderr


def test_act_answers_before_the_next_line_is_sent(clean_actions):
    pipe = subprocess.PIPE
    with subprocess.Popen(command_line("act policy.h5"), stdin=pipe, stdout=pipe) as act:
        os.write(act.stdin.fileno(), b"1,2\n")
        assert select.select([act.stdout], [], [], 60)[0], "there was no answer"
        assert act.stdout.readline().decode() == clean_actions.splitlines(keepends=True)[0]
    assert act.returncode == 0


def test_a_policy_that_reads_a_belief_needs_its_model():
    nestor(f"train lever.yaml {QUICK} --set train.policy.kind=attention -o policy.h5")
    refuses("add --run", "act policy.h5")
    refuses("cannot be exported", "export policy.h5")
    act = "act policy.h5 --run lever.yaml"
    refuses(
        r"reads a belief about \(reversed\), but the model has \(\)",
        f"{act} --set 'priors.reversed=bernoulli(1)'",
    )
    actions = numbers(nestor(act, stdin="2\n2.5\n\n1\n").stdout)
    assert actions.shape == (4, 1)
    short = nestor(f"{act} --set time.horizon=1", stdin="2\n2.5\n1\n1\n", status=2)
    assert numbers(short.stdout).tolist() == actions[:1].tolist()

    # A value is the truth, of which the policy is not told.
    nestor(
        "simulate lever.yaml --policy policy.h5 --set parameters.reversed=1"
        " --set simulate.episodes=20"
    )
    assert_close(table("lever.simulate.csv")["reversed"], 1)
