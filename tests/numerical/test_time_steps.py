"""Steps that end at the inputs' times, and the comparison with half the step."""

from pathlib import Path

import numpy as np
import pytest

from harness import (
    assert_close,
    assert_same_result,
    dataset,
    edit,
    nestor,
    refuses,
    stop_early,
    summary,
    table,
    write,
)

PULSES = np.array([0.2, 4.7, 9.05, 11.9])
TIMES = np.array([3, 6, 12])


def pump(transition="", observed=True):
    """Pulses of 600 units over 0.1 h. Each step is exact if the pump's rate is constant in it."""
    seeing = "OBSERVATION(level); OBSERVE { sample(y->level, normal(x->amount, 5)); }"
    write(
        "pump.c",
        f"""
        #include <nestor/model.h>
        PARAMS(k);
        STATE(amount, given);
        COUNTERS(given);
        ACTION(dose);
        INPUT(pump);
        TRANSITION {{
            double kept = exp(-p->k * dt);
            next->amount = x->amount * kept + in->pump / p->k * (1 - kept);
            next->given += in->pump * dt;
            {transition}
        }}
        {seeing if observed else ""}
        """,
    )
    rows = "".join(f"{start},6000\n{start + 0.1:.10g},0\n" for start in PULSES)
    write("rates.csv", f"time,pump\n0,0\n{rows}13,0\n")
    write("pump.csv", "time,level,dose\n" + "".join(f"{t},{level_at(t)},1\n" for t in TIMES))
    write(
        "pump.yaml",
        """
        model: pump.c
        data: pump.csv
        inputs: {file: rates.csv, interpolate: hold}
        time: {start: 0, step: 0.5}
        parameters: {k: 0.2}
        actions: {dose: [0.25, 3]}
        """,
    )


def level_at(time):
    ended = np.maximum(time - PULSES - 0.1, 0)
    return (30000 * (np.exp(-0.2 * ended) - np.exp(-0.2 * np.maximum(time - PULSES, 0)))).sum()


@pytest.mark.sanitized
@pytest.mark.parametrize("step", ["0.5", "0.25", "0.05", "gap"])
def test_steps_on_data_are_cut_at_the_times_of_the_inputs(step):
    pump()
    result = summary(f"filter pump.yaml --set time.step={step}")
    assert result["rows"] == 3
    assert "step_warning" not in result
    expected = np.transpose([[level_at(t) for t in TIMES], [600, 600, 1200]])
    assert_close(dataset("pump.filter.h5", "/states/mean"), expected, 1e-8)


@pytest.mark.parametrize("interval", ["3", "dose"])
def test_steps_of_episodes_are_cut_too(interval):
    pump()
    nestor(f"simulate pump.yaml --set 'time={{interval: {interval}, horizon: 4}}'")
    episode = table("pump.simulate.csv")
    assert_close(episode["amount"], [level_at(t) for t in episode["time"]], 1e-8)


@pytest.mark.slow
def test_the_beliefs_of_a_design_move_by_the_cut_steps():
    pump()
    run = "pump.yaml --set 'time={interval: 3, horizon: 1}' --set 'priors.k=normal(0.2, 0.005)'"
    result = summary(f"evaluate {run} --set evaluate.baselines=random")["baselines"]["random"]
    # The level at t = 3 is nearly linear in k, over so narrow a prior.
    information = 0.5 * np.log1p((2.75 * level_at(3) * 0.005 / 5) ** 2)
    assert_close(result["mean"], information, 0.05)


def test_a_model_that_does_not_use_dt_is_not_cut():
    write(
        "count.c",
        """
        #include <nestor/model.h>
        PARAMS(dt);
        STATE(steps);
        INPUT(rain);
        OBSERVATION(v);
        TRANSITION { (void)dt; next->steps += p->dt + 0 * in->rain; }
        OBSERVE { sample(y->v, normal(0, 1)); }
        """,
    )
    write("rain.csv", "t,rain\n0,0\n0.5,1\n1.5,2\n2,3\n")
    write("count.csv", "t,v\n0,0\n1,0\n2,0\n")
    write("count.yaml", "{model: count.c, data: count.csv, inputs: rain.csv, parameters: {dt: 1}}")
    assert nestor("filter count.yaml").stderr == ""
    assert_close(dataset("count.filter.h5", "/states/mean"), [[0], [1], [2]])


@pytest.mark.slow
def test_a_cut_never_repeats_a_dose():
    pump("next->amount += u->dose;")
    cause = "does not shrink with dt.*inputs.cut_steps"
    refuses(cause, "filter pump.yaml --set time.step=gap")
    refuses(cause, "simulate pump.yaml --set 'time={interval: 3, horizon: 4}'")
    nestor("filter pump.yaml --set time.step=gap --set inputs.cut_steps=false")
    assert_close(dataset("pump.filter.h5", "/states/mean")[:, 0], [0, 1, 1 + np.exp(-1.2)], 1e-9)


@pytest.mark.slow
def test_a_single_late_dose_is_not_missed():
    pump("next->amount += u->dose;")
    write("rates.csv", "time,pump\n" + "".join(f"{t / 2},0\n" for t in range(800)))
    write(
        "pump.csv", "time,level,dose\n" + "".join(f"{t},0,{int(t == 300)}\n" for t in range(1, 365))
    )
    refuses("does not shrink with dt", "filter pump.yaml --set time.step=gap")
    uncut = "--set inputs.cut_steps=false --set 'time={start: 0, interval: 0.01}'"
    assert "does not shrink with dt" in summary(f"filter pump.yaml {uncut}")["step_warning"]


@pytest.mark.slow
def test_a_design_that_would_need_the_density_of_cut_steps_is_refused():
    pump("sample(next->amount, normal(next->amount, sqrt(dt)));", observed=False)
    run = (
        "train pump.yaml --set 'time={interval: 3, horizon: 4}' --set 'priors.k=normal(0.2, 0.01)'"
    )
    refuses("seen state has no density.*inputs.cut_steps", run)


def test_a_run_resumes_with_the_cuts_that_it_began_with():
    pump()
    write("pump.csv", "time,level,dose\n" + "".join(f"{t / 8},300,0\n" for t in range(1, 97)))
    run, uncut = "filter pump.yaml", "--set inputs.cut_steps=false"
    nestor(f"{run} {uncut} -o uncut.h5")
    stop_early(f"{run} {uncut} -o resumed.h5")
    assert "began without cutting" in nestor(f"{run} -o resumed.h5").stderr
    assert_close(dataset("resumed.h5", "/states/mean"), dataset("uncut.h5", "/states/mean"))
    nestor(f"{run} -o cut.h5")
    stop_early(f"{run} -o again.h5")
    refuses("inputs.cut_steps has changed", f"{run} {uncut} -o again.h5")
    nestor(f"{run} -o again.h5")
    assert_same_result("cut.h5", "again.h5")


def decay(transition="next->a -= p->rate * x->a * dt;"):
    write(
        "decay.c",
        f"""
        #include <nestor/model.h>
        PARAMS(rate);
        STATE(a);
        OBSERVATION(v);
        INITIAL {{ x->a = 10; }}
        TRANSITION {{ {transition} }}
        OBSERVE {{ sample(y->v, normal(x->a, 0.02)); }}
        """,
    )
    write("decay.csv", "time,v\n" + "".join(f"{t},{10 * np.exp(-0.8 * t)}\n" for t in range(8)))
    write("decay.yaml", "{model: decay.c, data: decay.csv, priors: {rate: 'lognormal(0, 1)'}}")


UNSET = "the answer depends on time.step, which is not set: halving the step of 1 "


@pytest.mark.parametrize("method", ["smc2", "pmmh", "direct"])
def test_a_fit_that_depends_on_a_step_that_nobody_chose_is_refused(method):
    decay()
    run = f"fit decay.yaml --force --set fit.method={method}"
    refuses(f"{UNSET}moves 'rate'", run)
    done = nestor(f"{run} --set time.step=0.25")
    assert "warning: the answer depends on time.step" in done.stderr
    assert "halving the step of 0.25 " in done.stdout


def test_a_step_that_is_short_enough_gets_no_warning():
    decay()
    result = summary("fit decay.yaml --set fit.method=direct --set time.step=0.001")
    assert "step_warning" not in result
    assert_close(result["parameters"]["rate"]["estimate"], 0.8, 0.001)


@pytest.mark.parametrize("setting", ["step=gap", "interval=1"])
def test_a_step_that_is_part_of_the_model_is_not_questioned(setting):
    decay()
    result = summary(f"fit decay.yaml --set time.{setting}")
    assert "step_warning" not in result
    assert_close(result["parameters"]["rate"]["estimate"], 1 - np.exp(-0.8), 0.001)


@pytest.mark.parametrize(
    "command", ["filter", pytest.param("smooth", marks=pytest.mark.slow), "score"]
)
def test_the_other_commands_are_checked_too(command):
    decay()
    refuses(UNSET, f"{command} decay.yaml --set parameters.rate=0.55", ranks=2)


@pytest.mark.slow
def test_a_dose_that_each_step_repeats_is_named():
    decay("next->a = (x->a + 1) * exp(-p->rate * dt);")
    warning = summary("filter decay.yaml --set parameters.rate=1 --set time.step=0.5")[
        "step_warning"
    ]
    assert "does not shrink with dt" in warning


@pytest.mark.slow
@pytest.mark.parametrize(
    "forcing",
    ["fmax(0, sin(2 * M_PI * t))", "(fmod(t, 1) > 0.6 && fmod(t, 1) < 0.7)"],
    ids=["daylight", "window"],
)
def test_a_forcing_that_repeats_with_the_rows_is_not_missed(forcing):
    decay(f"next->a += p->rate * {forcing} * dt;")
    write("decay.csv", "time,v\n" + "".join(f"{t},{10 + 0.16 * t}\n" for t in range(8)))
    for command in "fit", "filter":
        refuses(
            "depends on time.step, which is not set: splitting the step of 1 ",
            f"{command} decay.yaml --set parameters.rate=1.5",
        )


@pytest.mark.slow
def test_an_exact_model_that_reads_the_time_is_not_questioned():
    dose = "(fabs(t - 3) < dt / 2)"
    decay(f"next->a += p->rate * (sin(t + dt) - sin(t)) + {dose};")
    for step in "", "--set time.step=0.25":
        result = summary(f"filter decay.yaml --force --set parameters.rate=1 {step}")
        assert "step_warning" not in result


@pytest.mark.slow
def test_an_event_between_the_ends_of_short_steps_happens_once_in_the_comparison():
    decay("next->a += p->rate * (fabs(fmod(t, 1) - 0.43) < dt / 2);")
    result = summary("filter decay.yaml --set parameters.rate=1 --set time.step=0.1")
    assert "step_warning" not in result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "method"),
    [("x->a = 10", "auto"), *(("sample(x->a, normal(10, 0.02))", m) for m in ("ekf", "bootstrap"))],
)
def test_a_balance_that_is_zero_but_for_rounding_is_no_change(start, method):
    decay(
        """double kept = exp(-p->rate * dt);
           next->a = x->a * kept;
           next->gone += x->a * (1 - kept);
           next->balance = next->a + next->gone - x->total;"""
    )
    edit("decay.c", "STATE(a)", "STATE(a, gone, total, balance)")
    edit("decay.c", "x->a = 10", f"{start}; x->total = x->a")
    write("decay.csv", "time,v\n" + "".join(f"{t},{10 * np.exp(-0.5 * t)}\n" for t in range(8)))
    run = f"filter decay.yaml --set parameters.rate=0.5 --set filter.method={method}"
    assert summary(run)["step"] == 1


@pytest.mark.parametrize("step", ["gap", "0.1"])
def test_the_advice_after_a_refused_fit_can_be_followed(step):
    decay()
    stop_early("fit decay.yaml")
    assert Path("decay.fit.h5.checkpoint").exists()
    assert UNSET in nestor("fit decay.yaml", status=2).stderr
    assert summary(f"fit decay.yaml --set time.step={step}")["rows"] == 8


def diffusion(transition, observed=True):
    """An Ornstein-Uhlenbeck process with a rate of 0.8, and 200 readings of it."""
    seeing = "OBSERVATION(v); OBSERVE { sample(y->v, normal(x->a, 0.3)); }"
    write(
        "ou.c",
        f"""
        #include <nestor/model.h>
        PARAMS(rate);
        STATE(a);
        INITIAL {{ sample(x->a, normal(0, 0.8)); }}
        TRANSITION {{ sample(next->a, {transition}); }}
        {seeing if observed else ""}
        """,
    )
    random, a, rows = np.random.default_rng(2), 0.0, []
    for time in range(200):
        a = np.exp(-0.8) * a + np.sqrt((1 - np.exp(-1.6)) / 1.6) * random.normal()
        rows.append(f"{time},{a},{a + 0.3 * random.normal()}\n")
    write("ou.csv", "time,a,v\n" + "".join(rows))
    write(
        "ou.yaml",
        "{model: ou.c, data: ou.csv, parameters: {rate: 0.8}, priors: {rate: 'lognormal(0, 1)'}}",
    )


EULER = "normal(x->a - p->rate * x->a * dt, sqrt(dt))"
EXACT = "normal(x->a * exp(-p->rate * dt), sqrt((1 - exp(-2 * p->rate * dt)) / (2 * p->rate)))"


def test_the_noise_of_particles_does_not_hide_the_step():
    diffusion(EULER)
    run = "filter ou.yaml --set filter.method=bootstrap"
    refuses(UNSET, run)
    assert "step_warning" not in summary(f"{run} --set time.step=0.02")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observed", "run"),
    [
        (True, "filter ou.yaml --set filter.method=kalman"),
        (True, "filter ou.yaml --set filter.method=guided"),
        (True, "filter ou.yaml --set filter.method=enkf"),
        (True, "fit ou.yaml --set 'fit={method: if2, iterations: 20, starts: 2, particles: 500}'"),
        (True, "fit ou.yaml --set 'fit={method: pgas, iterations: 300, warmup: 100}'"),
        (True, "fit ou.yaml"),
        (False, "filter ou.yaml"),
        (False, "fit ou.yaml"),
    ],
)
def test_each_kind_of_method_tells_an_euler_step_from_an_exact_one(observed, run):
    diffusion(EULER, observed)
    refuses(UNSET, run)
    diffusion(EXACT, observed)
    assert summary(run)["step"] == 1


def test_a_model_that_is_exact_in_dt_raises_no_false_alarm():
    edit("nile.csv", "1900,840", "1900,1600")  # an outlier, at which the pilots are at their worst
    for seed in range(40):
        result = summary(f"filter nile.yaml --force --seed {seed} --set filter.particles=500")
        assert result["step"] == 1
