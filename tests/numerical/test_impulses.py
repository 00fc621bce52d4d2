"""IMPULSE: events that happen once, against closed forms and a Kalman filter."""

import numpy as np
import pytest
from scipy import optimize, stats

from harness import assert_close, dataset, edit, fails, nestor, refuses, summary, table, write
from harness.reference import kalman
from harness.stand_in import ONE_GPU
from harness.state_space import assert_log_likelihood, assert_moments

BOLUS = """
    #include <nestor/model.h>
    PARAMS(elimination, volume, noise);
    STATE(amount);
    ACTION(dose);
    OBSERVATION(concentration);
    IMPULSE { next->amount += u->dose; }
    TRANSITION { next->amount = x->amount * exp(-p->elimination * dt); }
    OBSERVE { sample(y->concentration, normal(x->amount / p->volume, p->noise)); }
"""
# Each record is a time, and either a dose or a reading. The order counts where they share a time.
RECORDS = {
    "a": [
        (0, 100, None),
        (0, None, 4.8),
        (3, None, 3.9),
        (12, None, 1.4),
        (12, 50, None),
        (12, 30, None),
        (13.5, None, 4.9),
        (24, None, 1.5),
    ],
    "b": [(0, None, 0.2), (1, 200, None), (2.5, None, 8.4), (9, None, 4.6), (9, None, 4.3)],
}


def write_records():
    write("bolus.c", BOLUS)
    lines = [
        f"{subject},{time},{dose or '.'},{reading or '.'},{int(dose is not None)}\n"
        for subject, records in RECORDS.items()
        for time, dose, reading in records
    ]
    write("bolus.csv", "ID,TIME,AMT,DV,EVID\n" + "".join(lines))
    write(
        "bolus.yaml",
        """
        model: bolus.c
        data: {file: bolus.csv, group: ID, columns: {dose: AMT, concentration: DV}}
        time: {column: TIME, step: gap}
        parameters: {elimination: 0.1, volume: 20, noise: 0.3}
        priors: {elimination: 'lognormal(-2, 1)', volume: 'lognormal(3, 1)'}
        """,
    )


def by_superposition(elimination, volume):
    total = 0
    for records in RECORDS.values():
        for index, (time, _, reading) in enumerate(records):
            amount = sum(
                dose * np.exp(-elimination * (time - given))
                for given, dose, _ in records[:index]
                if dose
            )
            total = total + (stats.norm.logpdf(reading, amount / volume, 0.3) if reading else 0)
    return total


@pytest.mark.parametrize("step", ["gap", 1, 0.37])
def test_dose_records_give_the_likelihood_of_superposition_at_any_step(step):
    write_records()
    result = summary(f"filter bolus.yaml --set time.step={step}")
    assert_close(result["log_likelihood"], by_superposition(0.1, 20), 1e-6)
    assert "step_warning" not in result


def test_fits_of_dose_records_find_the_maximum_and_the_evidence():
    write_records()
    best = optimize.minimize(lambda x: -by_superposition(*np.exp(x)), [-2, 3], tol=1e-10)
    found = summary("fit bolus.yaml --set fit.method=direct --set time.step=1")["parameters"]
    estimates = [found[name]["estimate"] for name in ("elimination", "volume")]
    assert_close(estimates, np.exp(best.x), relative=1e-4)

    axis = np.linspace(-0.8, 0.8, 401)
    first, second = np.meshgrid(best.x[0] + axis, best.x[1] + axis)
    log_joint = by_superposition(np.exp(first), np.exp(second))
    log_joint += stats.norm.logpdf(first, -2) + stats.norm.logpdf(second, 3)
    evidence = np.log(np.exp(log_joint).sum() * (axis[1] - axis[0]) ** 2)
    result = summary("fit bolus.yaml --set fit.method=nuts --set time.step=1 --force")
    assert result["gradients"] == "automatic"
    assert result["stderr"] < 0.02
    assert_close(result["log_evidence"], evidence, 4 * result["stderr"])


def write_harvest(tied):
    """An impulse that scales the state, so that no Jacobian of a plain step may be used for it."""
    write(
        "stock.c",
        """
        #include <nestor/model.h>
        PARAMS(kept);
        STATE(stock);
        ACTION(added);
        OBSERVATION(survey);
        INITIAL { sample(x->stock, normal(5, 1)); }
        IMPULSE { next->stock = p->kept * x->stock + u->added; }
        TRANSITION { sample(next->stock, normal(0.9 * x->stock + 0.5, 0.4)); }
        OBSERVE { sample(y->survey, normal(x->stock, 0.5)); }
        """,
    )
    write("stock.yaml", "{model: stock.c, data: stock.csv, parameters: {kept: 0.4}}")
    random = np.random.default_rng(3)
    times = np.cumsum([1 if not tied or row % 5 != 3 else 0 for row in range(20)])
    added = [random.choice([0.0, 2.0]) if row % 4 == 2 else None for row in range(20)]

    def move(row):
        scale, shift = (1, 0) if added[row] is None else (0.4, added[row])
        if times[row + 1] == times[row]:
            return scale, shift, 0
        return 0.9 * scale, 0.9 * shift + 0.5, 0.4**2

    stock, surveys = random.normal(5, 1), []
    for row in range(20):
        surveys.append(round(random.normal(stock, 0.5), 3))
        scale, shift, variance = move(min(row, 18))
        stock = random.normal(scale * stock + shift, np.sqrt(variance))
    rows = zip(times, ["" if value is None else value for value in added], surveys, strict=True)
    write("stock.csv", "t,added,survey\n" + "".join(f"{t},{u},{y}\n" for t, u, y in rows))
    return kalman(surveys, (5, 1), move, (1, 0.5**2))


@pytest.mark.parametrize("tied", [False, True])
def test_the_kalman_filter_and_smoother_are_exact_across_impulses(tied):
    exact = write_harvest(tied)
    result = summary("filter stock.yaml")
    assert result["method"] == "kalman"
    assert_close(result["log_likelihood"], exact.log_likelihood, 1e-8)
    nestor("smooth stock.yaml")
    assert_moments("stock.smooth.h5", exact.smooth_mean, exact.smooth_sd, 1e-6)


@pytest.mark.parametrize(
    "method",
    [
        "bootstrap",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("guided", "adapted", "twisted", "nested", "enkf")
        ),
    ],
)
def test_particle_filters_follow_impulses(method):
    exact = write_harvest(tied=True)
    sizes = "--set filter.particles=4096 --set filter.replicates=16"
    result = summary(f"filter stock.yaml --set filter.method={method} {sizes}")
    assert_log_likelihood(result, exact.log_likelihood, max_stderr=0.05, slack=0.002)
    assert_moments("stock.filter.h5", exact.mean, exact.sd, 0.06)


@pytest.mark.slow
def test_backward_sampling_follows_impulses():
    exact = write_harvest(tied=False)
    nestor("smooth stock.yaml --set smooth.method=backward --set smooth.particles=4096")
    assert_moments("stock.smooth.h5", exact.smooth_mean, exact.smooth_sd, 0.1)


@pytest.mark.slow
def test_a_gpu_follows_impulses():
    write_harvest(tied=True)
    run = "filter stock.yaml --force --set 'filter={method: bootstrap, particles: 64}'"
    gpu = summary(f"{run} --device gpu", env=ONE_GPU | {"CUDA_VISIBLE_DEVICES": 0})
    assert gpu["device"] == "gpu"
    assert_close(gpu["log_likelihood"], summary(f"{run} --device cpu")["log_likelihood"], 1e-5)


def write_ledger():
    write(
        "events.c",
        """
        #include <nestor/model.h>
        STATE(events, given, infused, latest);
        ACTION(dose, drip);
        INPUT(wind);
        OBSERVATION(reading);
        IMPULSE { next->events += 1; next->given += u->dose; next->latest = t + in->wind; }
        TRANSITION { next->infused += dt * u->drip; }
        OBSERVE { sample(y->reading, normal(0, 1)); }
        """,
    )
    write("wind.csv", "t,wind\n0,100\n0.3,100\n2.7,100\n20,100\n")
    write("events.yaml", "{model: events.c, inputs: wind.csv, time: {step: 0.5}}")


def test_a_blank_is_no_impulse_but_a_zero_is_one_and_a_forecast_repeats_none():
    write_ledger()
    write("events.csv", "t,dose,drip,reading\n0,5,1,0\n2,,2,0\n4,0,3,0\n6,7,,0\n")
    nestor("filter events.yaml --set data=events.csv --set filter.forecast=2")
    expected = [[0, 0, 0, 0], [1, 5, 2, 100], [1, 5, 6, 100], [2, 5, 12, 104]]
    expected += [[3, 12, 18, 106], [3, 12, 24, 106]]
    assert_close(dataset("events.filter.h5", "states/mean"), expected, 1e-9)


def test_doses_that_share_a_time_each_see_their_own_inputs():
    write(
        "share.c",
        BOLUS.replace("ACTION(dose);", "ACTION(dose); INPUT(share);").replace(
            "+= u->dose", "+= in->share * u->dose"
        ),
    )
    write("share.csv", "t,dose,share,concentration\n0,100,1,\n0,10,0.5,\n0,,0,105\n1,,0,105\n")
    write(
        "share.yaml",
        "{model: share.c, data: share.csv, parameters: {elimination: 0, volume: 1, noise: 1}}",
    )
    assert_close(summary("filter share.yaml")["log_likelihood"], 2 * stats.norm.logpdf(0), 1e-6)
    result = summary("fit share.yaml --set fit.method=nuts --set 'priors.volume=normal(1, 0.1)'")
    assert_close(result["parameters"]["volume"]["estimate"], 1, 0.002)


def test_an_episode_has_one_impulse_for_each_action():
    write_ledger()
    actions = "--set 'actions={dose: [1, 9], drip: [1, 1]}' --set simulate.episodes=1"
    nestor(f"simulate events.yaml {actions} --set time.interval=2 --set time.horizon=3")
    episode = table("events.simulate.csv")
    assert_close(episode["events"], [0, 1, 2, 3])
    assert_close(episode["given"][1:], np.cumsum(episode["dose"][:3]), 1e-6)
    assert_close(episode["latest"], [0, 100, 102, 104], 1e-9)


def test_a_design_with_an_impulse_has_the_information_of_its_closed_form():
    """The readings are linear in the one unknown, and every dose is 1."""
    write("bolus.c", BOLUS.replace("x->amount / p->volume", "x->amount * p->volume"))
    write(
        "bolus.yaml",
        """
        model: bolus.c
        parameters: {elimination: 0.5, noise: 0.3}
        priors: {volume: 'normal(0, 1)'}
        actions: {dose: [0.9999, 1]}
        time: {interval: 1, horizon: 3, step: 0.25}
        train: {iterations: 2}
        """,
    )
    amounts = np.cumsum(np.exp(-0.5 * np.arange(1, 4)))
    exact = 0.5 * np.log1p((amounts**2).sum() / 0.3**2)
    policy = summary("train bolus.yaml")["policy"]
    assert policy["stderr"] < 0.02
    assert_close(policy["mean"], exact, 4 * policy["stderr"])
    assert summary("check bolus.yaml")["vectorised"]


def test_actions_that_are_in_doubt_are_refused():
    write_ledger()
    run = "filter events.yaml --set data=events.csv"
    write("events.csv", "t,dose,drip,reading\n0,5,,0\n2,,2,0\n")
    refuses("^events.csv:2: the action drip is missing.*only IMPULSE reads it", run)
    write("events.csv", "t,dose,drip,reading\n0,5,1,0\n0,3,2,0\n2,,,0\n")
    refuses("^events.csv:2: this row's drip is replaced by that of line 3.*IMPULSE", run)
    edit("events.c", "+= u->dose", "+= u->dose + u->drip")
    write("events.csv", "t,dose,drip,reading\n0,5,1,0\n2,3,,0\n")
    refuses("^events.csv:3: the action drip is missing", f"{run} --set filter.forecast=1")


def test_mistakes_in_an_impulse_are_named_with_their_line():
    write_records()
    edit("bolus.c", "+= u->dose", "+= sqrt(u->dose - 60)", into="root.c")
    fails("^root.c:6: IMPULSE gave amount = nan at t = 12", "filter bolus.yaml --set model=root.c")
    edit("bolus.c", "+= u->dose", "+= draw(normal(u->dose, 1))", into="noisy.c")
    refuses("^noisy.c:6: .*IMPULSE", "filter bolus.yaml --set model=noisy.c")
    write("idle.c", BOLUS.replace("ACTION(dose);", "").replace("u->dose", "1"))
    refuses(
        "^idle.c:6: IMPULSE runs when an action is applied", "check bolus.yaml --set model=idle.c"
    )
