"""What the rows of a table mean: their counters, inputs and actions, and times that they share."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from harness import (
    assert_close,
    assert_estimate,
    dataset,
    edit,
    nestor,
    refuses,
    summary,
    table,
    write,
)
from harness.reference import kalman

NILE = {"initial": (1100.0, 200.0**2), "observation": (1.0, 15099.0)}


def ledger_states():
    """Each row's passed, rained, pushed and steps."""
    return dataset("ledger.filter.h5", "/states/mean")


@pytest.mark.sanitized
def test_counters_inputs_actions_and_sub_steps_follow_the_rules():
    result = summary("filter ledger.yaml")
    expected = [[0, 0, 0, 0], [70, 21, 7, 7], [70, 91, 21, 14], [70, 210, 21, 21]]
    assert_close(ledger_states(), expected, 1e-9)
    assert_close(result["log_likelihood"], -1 - np.log(2) + 3 * stats.norm.logpdf(0), 1e-6)
    held = "--set 'inputs={file: ledger.csv, interpolate: hold}' --set time.step=2"
    nestor(f"filter ledger.yaml --force {held}")
    assert_close(ledger_states()[3], [70, 98, 21, 12], 1e-9)


def test_counters_inputs_and_actions_that_are_incomplete_are_named():
    lines = Path("ledger.csv").read_text().splitlines(keepends=True)
    write("gap.csv", "".join(lines[:3] + lines[4:]))
    done = nestor("filter ledger.yaml --set data=gap.csv -o gap.h5")
    assert "gap.csv:4: the counters run for 14" in done.stderr
    write("early.csv", "".join(lines[:4]))
    refuses(
        "^early.csv:1: the inputs are known from t = 0 to 14, but the run needs them from 0 to 21",
        "filter ledger.yaml --set inputs=early.csv",
    )
    refuses("from t = 0 to 21, .* from 0 to 28", "filter ledger.yaml --set filter.forecast=1")
    write("late.csv", "".join(lines[:1] + lines[2:]))
    refuses("COUNTERS need a time", "filter ledger.yaml --set data=late.csv --set 'time={step: 1}'")
    for blank in ("", "."):
        write("idle.csv", "".join([*lines[:2], lines[2].replace(",2,", f",{blank},"), *lines[3:]]))
        refuses("^idle.csv:3: the action push is missing", "filter ledger.yaml --set data=idle.csv")


def test_a_simulated_episode_is_valid_data():
    episodes = "ledger.yaml --set 'time={interval: 7, horizon: 3, step: 1}'"
    episodes += " --set 'actions.push=[1, 1]' --set inputs=ledger.csv"
    nestor(f"simulate {episodes}")
    assert Path("ledger.simulate.csv").read_text().endswith(",70,210,21,21\n")
    nestor(f"filter {episodes} --set data=ledger.simulate.csv")
    assert_close(ledger_states()[3], [70, 210, 21, 21], 1e-9)
    refuses("needs them from 0 to 28", f"simulate {episodes} --set time.horizon=4 --force")


def test_a_seen_state_is_scored_exactly_and_may_have_gaps():
    exact = stats.norm.logpdf([0.5, 0.25, -1]).sum()
    assert_close(summary("filter wander.yaml")["log_likelihood"], exact, 1e-9)
    edit("wander.csv", "\n2,4,", "\n2,,")
    exact = stats.norm.logpdf(0.5) + stats.norm.logpdf(-0.875, scale=np.sqrt(1.25))
    assert_close(summary("filter wander.yaml --force")["log_likelihood"], exact, 1e-9)
    result = summary("filter wander.yaml --force --set filter.method=bootstrap")
    assert result["stderr"] > 0
    assert_estimate(result["log_likelihood"], result["stderr"], exact, max_stderr=0.005)
    edit("wander.csv", "\n2,", "\n1,")
    refuses("wander.csv:4: the time 1 is repeated from line 3", "filter wander.yaml --force")


def test_each_series_is_smoothed_by_itself():
    nile = table("nile.csv")
    rows = (
        f"white,{year},{flow}\nblue,{year + 0.5},{flow}"
        for year, flow in zip(*nile.values(), strict=True)
    )
    write("rivers.csv", "\n".join(["river,year,flow", *rows]))
    result = summary(
        "smooth nile.yaml --set 'data={file: rivers.csv, group: river}' --set smooth.particles=2000"
    )
    exact = kalman(nile["flow"], transition=(1.0, 0.0, 1469.1), **NILE)
    assert_estimate(
        result["log_likelihood"], result["stderr"], 2 * exact.log_likelihood, max_stderr=0.25
    )
    means = dataset("nile.smooth.h5", "/states/mean").reshape(2, 100, 1)
    assert_close(means[:, [0, -1]], exact.smooth_mean[[0, -1]], 5)


def tied_nile():
    """Thirty flows, of which up to three share a year, the first and the last among them."""
    years = np.repeat(np.arange(15), [2, 1, 3] * 5)
    flows = table("nile.csv")["flow"][:30]
    write(
        "tied.csv", "year,flow\n" + "".join(f"{t},{y}\n" for t, y in zip(years, flows, strict=True))
    )
    gaps = np.diff(years)
    return kalman(flows, transition=lambda i: (1.0, 0.0, 1469.1 * gaps[i]), **NILE)


def test_rows_may_share_a_time():
    exact = tied_nile()
    run = "nile.yaml --force --set data=tied.csv"
    result = summary(f"filter {run} --set filter.method=kalman --set filter.forecast=2")
    assert result["step"] == 1
    assert_close(result["log_likelihood"], exact.log_likelihood, 1e-8)
    assert_close(dataset("nile.filter.h5", "/states/mean")[:30], exact.mean, 1e-6)
    assert_close(dataset("nile.filter.h5", "/states/time")[-3:], [14, 15, 16])
    nestor(f"smooth {run} --set smooth.method=rts --set time.step=0.3")
    assert_close(dataset("nile.smooth.h5", "/states/mean"), exact.smooth_mean, 1e-6)
    assert_close(dataset("nile.smooth.h5", "/states/sd"), exact.smooth_sd, 1e-6)


SLOW_FILTERS = ["adapted", "twisted", "nested", "divide_and_conquer", "marginal"]


@pytest.mark.parametrize(
    "method", ["bootstrap", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_FILTERS)]
)
def test_particle_filters_make_no_move_between_rows_that_share_a_time(method):
    exact = tied_nile()
    settings = f"method: {method}, replicates: 16" + (
        ", linear: level" if method == "marginal" else ""
    )
    result = summary(f"filter nile.yaml --set data=tied.csv --set 'filter={{{settings}}}'")
    assert_estimate(
        result["log_likelihood"],
        result["stderr"],
        exact.log_likelihood,
        max_stderr=0.15,
        slack=1e-4,
    )
    assert_close(dataset("nile.filter.h5", "/states/mean"), exact.mean, 0.2 * exact.sd)


@pytest.mark.slow
def test_paths_make_no_move_between_rows_that_share_a_time():
    exact = tied_nile()
    nestor("smooth nile.yaml --set data=tied.csv --set smooth.method=backward")
    assert_close(
        dataset("nile.smooth.h5", "/states/mean"), exact.smooth_mean, 0.1 * exact.smooth_sd
    )
    gibbs = "--set 'priors={}' --set 'fit={method: pgas, paths: 2000}'"
    nestor(f"fit nile.yaml --set data=tied.csv {gibbs}")
    assert_close(dataset("nile.fit.h5", "/states/mean"), exact.smooth_mean, 0.15 * exact.smooth_sd)


def test_rows_that_share_a_time_keep_their_own_inputs_counters_and_actions():
    write(
        "ward.c",
        """
        #include <nestor/model.h>
        STATE(amount, given);
        COUNTERS(given);
        ACTION(dose, sensor);
        INPUT(offset);
        OBSERVATION(reading);
        TRANSITION {
            next->amount = 0.5 * (x->amount + u->dose);
            next->given += u->dose;
        }
        OBSERVE { sample(y->reading, normal(x->amount + x->given + u->sensor + in->offset, 1)); }
        """,
    )
    write("ward.yaml", "{model: ward.c, data: ward.csv, time: {start: -1}}")
    write(
        "ward.csv",
        """
        time,dose,sensor,offset,reading
        -1,0,0,0,
        0,0,100,1,1
        0,8,0,2,102
        1,0,200,3,15
        1,0,300,4,216
        1,0,0,5,317
        2,0,0,6,8
        """,
    )
    assert_close(summary("filter ward.yaml")["log_likelihood"], 6 * stats.norm.logpdf(0), 1e-6)
    edit("ward.csv", "1,0,200", "1,50,200")
    refuses(
        "^ward.csv:5: this row's dose is replaced by that of line 6", "filter ward.yaml --force"
    )
    edit("ward.csv", "1,0,0,5", "1,50,0,5")
    refuses("^ward.csv:5: this row's dose is replaced", "filter ward.yaml --force")
