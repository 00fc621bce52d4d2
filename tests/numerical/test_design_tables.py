"""A fixed design as a table: `train` prints it, `export` writes it, and `--design` reads it."""

from pathlib import Path

import numpy as np
import pytest

from harness import (
    NETWORK,
    TINY,
    assert_close,
    assert_same_result,
    edit,
    nestor,
    refuses,
    summary,
    table,
    write,
)
from harness.policies import assert_mean

LINE = "line.yaml --set time.horizon=4 --set parameters.noise=0.5 --set evaluate.baselines=[]"
STATIC = "--set=train.policy.kind=static"


def line_information(places):
    rows = np.column_stack([np.ones(len(places)), places])
    return 0.5 * np.linalg.slogdet(np.eye(2) + rows.T @ rows / 0.5**2)[1]


@pytest.mark.sanitized
@pytest.mark.parametrize("places", [[-1, 0.2, 0.3, 1], [0.5, 0.5, 0.5, 0.6]])
def test_a_table_has_the_information_of_its_closed_form(places):
    write("mine.csv", "\n".join(["place", *map(str, places)]))
    policy = summary(f"evaluate {LINE} --design mine.csv")["policy"]
    assert policy["kind"] == "static"
    assert_mean(policy, line_information(places), max_stderr=0.02, slack=0.005)


def test_the_design_that_is_printed_is_exported_and_scores_the_same():
    done = nestor(f"train {LINE}", STATIC)
    printed = next(line for line in done.stdout.splitlines() if line.startswith("place"))
    trained = summary(f"train {LINE} --force", STATIC)
    assert sorted(trained["design"]["place"]) == [-1, -1, 1, 1]
    assert list(map(float, printed.split()[1:])) == trained["design"]["place"]
    other = f"evaluate {LINE} --policy line.train.h5 --set train.policy.kind=lookahead -o other.h5"
    assert summary(other)["policy"]["kind"] == "static"
    nestor("export line.train.h5 -o design.csv")
    assert_close(table("design.csv")["step"], [1, 2, 3, 4])
    assert_close(table("design.csv")["place"], trained["design"]["place"])
    scored = summary(f"evaluate {LINE} --design design.csv")["policy"]
    assert scored["mean"] == trained["policy"]["mean"]


def test_any_ranks_score_a_table_alike():
    write("mine.csv", "place\n-1\n0.2\n0.3\n1\n")
    for ranks in 1, 2:
        nestor(f"evaluate {LINE} --design mine.csv -o {ranks}.h5", ranks=ranks)
    assert_same_result("1.h5", "2.h5")


def test_the_fixed_design_is_exported_though_another_kind_won():
    nestor(f"train bisection.yaml {TINY}")
    assert "was chosen over" in nestor("export bisection.train.h5 -o design.csv").stderr
    assert len(table("design.csv")["query"]) == 20
    nestor(f"train bisection.yaml {TINY} --force", NETWORK)
    refuses("has no fixed design", "export bisection.train.h5 -o other.csv")


def write_kiln():
    write(
        "kiln.c",
        """
        #include <nestor/model.h>
        STATE(heat);
        ACTION(fuel, door, bricks, wait);
        TRANSITION { next->heat = x->heat + dt * u->fuel + (u->fuel == 0) - u->door * u->bricks; }
        REWARD { return x->heat; }
        """,
    )
    write(
        "kiln.yaml",
        """
        model: kiln.c
        actions:
          fuel: [-1, 2]
          door: {choices: [shut, open]}
          bricks: {range: [0, 9], integer: true}
          wait: [0.5, 4]
        time: {interval: wait, horizon: 3}
        """,
    )
    write(
        "plan.csv",
        """
        time,fuel,door,bricks,wait
        0,0,shut,3,2
        2,0.1,Open,4,0.5
        2.5,2,shut,9,1
        """,
    )


def test_a_table_is_applied_exactly_and_a_simulated_episode_is_one():
    write_kiln()
    nestor("simulate kiln.yaml --design plan.csv -o first.csv")
    assert_close(table("first.csv")["heat"], [0, 1, -2.95, -0.95], 1e-14)
    nestor("simulate kiln.yaml --design first.csv -o second.csv")
    assert Path("second.csv").read_text() == Path("first.csv").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.5,2,shut", "2.5,2.1,shut", r"plan.csv:4: fuel is 2.1 here, .* in \[-1, 2\]"),
        ("shut,3", "shut,3.5", "plan.csv:2: bricks is 3.5 here, .* a whole number"),
        ("shut,3", "ajar,3", "plan.csv:2: .*ajar"),
        ("0.1,", ",", "plan.csv:3: fuel is blank"),
        ("2.5,2,shut,9,1\n", "", "has 2 steps, and time.horizon is 3"),
        ("2.5,2", "3,2", "plan.csv:4: .* time should be 2.5 here"),
        ("time,", "step,", "plan.csv:3: .* step should be 1 here"),
        ("2,0.1", ",0.1", "plan.csv:3: time is blank"),
        ("0.1,", "0.1 kg,", "plan.csv:3: .*; write one such as -1.5 or 2e-3$"),
        ("bricks", "brick", "plan.csv:1: .*bricks"),
    ],
)
def test_a_table_that_the_run_does_not_allow_is_refused(old, new, message):
    write_kiln()
    edit("plan.csv", old, new)
    refuses(message, "simulate kiln.yaml --design plan.csv")


def test_a_table_is_not_overwritten_or_mixed_with_a_policy():
    write_kiln()
    refuses("an input of the run", "simulate kiln.yaml --design plan.csv -o plan.csv --force")
    nestor(f"train kiln.yaml {TINY}", STATIC)
    refuses("not both", "evaluate kiln.yaml --design plan.csv --policy kiln.train.h5")
    nestor("export kiln.train.h5 -o best.csv")
    assert Path("best.csv").read_text().startswith("step,fuel,door,bricks,wait\n1,")
    nestor("simulate kiln.yaml --design best.csv -o table.csv")
    nestor("simulate kiln.yaml --policy kiln.train.h5 -o policy.csv")
    assert_close(table("table.csv")["heat"], table("policy.csv")["heat"], 1e-4)
