"""What is written, and what is never overwritten."""

import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import (
    ROOT,
    TINY,
    assert_close,
    dataset,
    edit,
    fails,
    nestor,
    refuses,
    summary,
    table,
    write,
)
from harness.rlimit import limited

pytestmark = pytest.mark.sanitized


def test_outputs_are_replaced_only_with_force():
    write("line.train.h5", "precious")
    refuses("^line.train.h5: this file exists", "train line.yaml")
    refuses("an input of the run", "simulate line.yaml -o line.c --force")
    os.mkfifo("pipe")
    refuses("must be a plain file", "simulate line.yaml -o pipe --force")
    refuses("is impossible", "train line.yaml --force --set 'priors.slope=normal(0, -1)'")
    nestor(f"train line.yaml --force {TINY}")
    assert dataset("line.train.h5", "/policy/weights").any()
    refuses(
        "an input of the run", "evaluate line.yaml --policy line.train.h5 -o line.train.h5 --force"
    )


def test_an_example_replaces_files_only_with_force():
    write("pendulum.yaml", "mine")
    refuses("pendulum.yaml: this file exists", "example pendulum .")
    nestor("example pendulum . --force")
    original = ROOT / "examples/pendulum/pendulum.yaml"
    assert Path("pendulum.yaml").read_text() == original.read_text()


@pytest.mark.parametrize(
    ("command", "enlarged"),
    [
        ("simulate line.yaml", "--set simulate.episodes=20000"),
        (f"train line.yaml {TINY}", "--set train.iterations=1 --set train.policy.recurrent=400"),
    ],
    ids=["csv", "hdf5"],
)
def test_a_failed_write_keeps_the_old_output(command, enlarged):
    nestor(command)
    # The compiled model is held in a file in memory, which must fit.
    limit = limited(file_size=4000 * 1024)
    fails("cannot write: File too large", f"{command} {enlarged} --force", **limit)


def test_a_policy_must_fit_the_run():
    nestor(f"train line.yaml {TINY}")
    refuses(
        r"this policy sees \(height\), but the model has \(angle, velocity\)",
        "evaluate pendulum.yaml --policy line.train.h5",
    )
    run = "simulate line.yaml --policy line.train.h5"
    refuses(r"was trained with 'place' in \[-1, 1\]", f"{run} --set 'actions.place=[0, 1]'")
    refuses("was trained for 8 steps", f"{run} --set time.horizon=9")

    Path("cut.h5").write_bytes(Path("line.train.h5").read_bytes()[:20_000])
    refuses("^cut.h5: .*cut short", "simulate line.yaml --policy cut.h5")
    with h5py.File("line.train.h5") as original, h5py.File("foreign.h5", "w") as foreign:
        original.copy("policy", foreign)
    refuses("Nestor did not write it", "simulate line.yaml --policy foreign.h5")


def test_simulated_episodes_with_an_observed_state():
    nestor(
        "simulate pendulum.yaml --set simulate.episodes=40"
        " --set 'actions.torque={range: [0.01, 1], scale: log}'"
    )
    columns = table("pendulum.simulate.csv")
    assert list(columns) == ["time", "episode", "angle", "velocity", "torque", "mass", "length"]
    time, episode, angle, velocity, torque, mass, length = (
        column.reshape(40, 51) for column in columns.values()
    )
    assert_close(time, 0.05 * np.arange(51), 1e-12)
    assert_close(episode.T, np.arange(1, 41))

    # A row's action drives the next row, so the last row has none.
    assert np.isnan(torque[:, -1]).all()
    actions = torque[:, :-1]
    assert ((actions >= 0.01) & (actions <= 1)).all()
    assert_close(np.mean(actions < 0.1), 0.5, 2 / np.sqrt(actions.size))
    gravity = -1.5 * 9.81 / length * np.sin(angle)
    drive = 3 * (torque - 0.1 * velocity) / (mass * length**2)
    errors = velocity[:, 1:] - (velocity + 0.05 * (gravity + drive))[:, :-1]
    assert_close(np.mean(errors**2) / (0.1**2 * 0.05), 1, 4 * np.sqrt(2 / errors.size))


def test_simulated_episodes_with_no_state():
    nestor("simulate line.yaml --set 'parameters={intercept: 1, slope: 2, noise: 0}'")
    columns = table("line.simulate.csv")
    assert list(columns) == ["time", "episode", "height", "place"]
    assert list(columns["time"]) == list(range(1, 9))
    assert_close(columns["height"], 1 + 2 * columns["place"], 1e-14)


def test_simulated_episodes_with_a_hidden_state():
    nestor("simulate outbreak.yaml")
    columns = table("outbreak.simulate.csv")
    assert ",".join(columns) == (
        "time,episode,reports,elapsed,susceptible,infected,cases,clock,reward"
    )
    assert list(columns["time"]) == [7, 14, 21, 28]
    assert columns["susceptible"][-1] <= 900
    assert (columns["reports"] <= columns["cases"]).all()
    assert_close(columns["reward"], [0, 0, 0, -columns["infected"][-1]])

    # Counters start again after each observation, and an observation that is not set is blank.
    assert_close(columns["cases"], -np.diff(columns["susceptible"], prepend=990))
    assert_close(columns["clock"], 7, 1e-10)
    assert_close(columns["elapsed"][:2], 7, 1e-10)
    rows = Path("outbreak.simulate.csv").read_text().splitlines()
    assert [row.split(",")[3] for row in rows[3:]] == ["", ""]


def test_a_fault_in_the_closing_evaluation_keeps_the_policy():
    """Training sees too few parameter values to meet the bad one; the evaluation sees many."""
    edit("line.c", "p->noise))", "p->noise * sqrt(4.5 - p->slope)))", into="rare.c")
    done = nestor(
        "train line.yaml --set model=rare.c --set parameters.noise=1 --set train.iterations=1"
        " --set train.trajectories=2",
        status=1,
    )
    assert re.search(
        "(?m)^rare.c:9: invalid arguments .* its policy is in line.train.h5", done.stderr
    )
    nestor("simulate line.yaml --policy line.train.h5")
    assert (np.abs(table("line.simulate.csv")["place"]) <= 1).all()


@pytest.mark.parametrize("name", ["2020", "-1.5e3", "true", "null"])
def test_text_that_looks_like_a_value_stays_text_in_the_json(name):
    edit("nile.csv", "year,", '"2020",')
    result = summary(f"""filter nile.yaml --set 'time.column="2020"' --output={name}""")
    assert (result["output"], result["time_column"]) == (name, "2020")
