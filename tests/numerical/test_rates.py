"""RATE: differential equations, against published values, closed forms and a Kalman filter."""

import numpy as np
import pytest
from scipy import linalg, optimize, stats

from harness import (
    WRITTEN,
    assert_close,
    assert_estimate,
    dataset,
    edit,
    fails,
    nestor,
    refuses,
    summary,
    table,
    write,
)
from harness.reference import kalman
from harness.stand_in import ONE_GPU
from harness.state_space import assert_log_likelihood, assert_moments

# The end of each problem, and the first fields there, from the Bari test set.
PUBLISHED = {
    "hires": (321.8122, [7.371312573e-4, 1.442485726e-4, 5.888729741e-5, 1.175651343e-3,
                         2.386356199e-3, 6.238968253e-3, 2.849998395e-3, 2.850001605e-3]),
    "rober": (1e11, [2.083340150e-8, 8.333360770e-14, 0.9999999792]),
    "orego": (360, [1.000814870, 1228.178522, 132.0554943]),
    "vdpol": (2000, [1.706167732, -8.928097010e-4]),
    "pleiades": (3, [0.3706139144, 3.237284092, -3.222559032, 0.6597091456, 0.3425581707,
                     1.562172101, -0.7003092922]),
}  # fmt: skip


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_problems_are_solved_to_the_tolerance(name):
    end, exact = PUBLISHED[name]
    write("run.yaml", f"{{model: {name}.c, parameters: {{scale: 1}}, time: {{horizon: 1}}}}")
    errors = []
    for tolerance in 1e-3, 1e-4, 1e-6, 1e-8:
        nestor(
            f"simulate run.yaml --force --set time.interval={end} --set time.tolerance={tolerance}"
        )
        found = [column[1] for key, column in table("run.simulate.csv").items() if "[" in key]
        errors.append(np.abs(np.divide(found[: len(exact)], exact) - 1).max())
        assert errors[-1] < tolerance
    assert errors[-1] < 1e-3 * errors[0]


AWKWARD = """
    #include <nestor/model.h>
    PARAMS(which);
    STATE(a, b, chain[12]);
    INITIAL {
        x->a = p->which == 2 ? 1e12 : p->which == 3 ? 0 : 1;
        x->b = p->which == 2 ? 1e-12 : 0;
        x->chain[0] = p->which == 5;
    }
    RATE {
        double pulse = t > 7.3 && t < 7.35 ? 20 : 0;
        double rounding = (x->a * 3 / 7 - x->a / 7 * 3) * 1e3;
        rate->a = p->which == 1 ? -0.5 * sqrt(fmax(x->a, 0)) : p->which == 3 ? pulse : -0.1 * x->a;
        rate->a = p->which == 7 ? (x->a > 0 ? -0.3 : 0) : rate->a;
        rate->b = p->which == 2 ? -3 * x->b : p->which == 4 ? rounding * 1e-3 : 0;
        rate->b += p->which == 6 ? 1e7 * (sin(t) - x->b) + cos(t) : 0;
        for (int i = 0; i < 12; i++)
            rate->chain[i] = (i > 0 ? x->chain[i - 1] : 0) - x->chain[i];
    }
"""


@pytest.mark.parametrize(
    ("which", "field", "exact", "tolerance"),
    [
        (1, "a", 0, 1e-12),
        (2, "b", 1e-12 * np.exp(-30), 1e-18 * np.exp(-30)),
        (3, "a", 1, 1e-6),
        (4, "b", 0, 1e-12),
        (5, "chain[11]", stats.poisson.pmf(11, 10), 1e-7),
        (6, "b", np.sin(10), 1e-6),
        (7, "a", 0, 1e-11),
    ],
    ids=[
        "tank-runs-dry",
        "mixed-units",
        "pulse-at-rest",
        "only-rounding",
        "chain",
        "stiff-forced",
        "cut-off",
    ],
)
def test_equations_that_trouble_a_relative_tolerance(which, field, exact, tolerance):
    write("awkward.c", AWKWARD)
    write("awkward.yaml", "{model: awkward.c, time: {horizon: 1, interval: 10}}")
    nestor(f"simulate awkward.yaml --set parameters.which={which}")
    assert_close(table("awkward.simulate.csv")[field][1], exact, tolerance)


ORAL = """
    #include <nestor/model.h>
    PARAMS(absorption, elimination, noise);
    STATE(gut, blood);
    ACTION(dose, drip);
    INPUT(leak);
    OBSERVATION(level);
    IMPULSE { next->gut += u->dose; }
    RATE {
        rate->gut = -p->absorption * x->gut;
        rate->blood = p->absorption * x->gut - p->elimination * x->blood + u->drip + in->leak;
    }
    OBSERVE { sample(y->level, normal(x->blood, p->noise)); }
"""
TIMES = np.array([0, 0.4, 1.5, 6, 6, 6.7, 11, 24])
DOSES = np.array([10, 0, 0, 0, 5, 0, 0, 0])
DRIPS = np.array([0, 0, 0.3, 0, 0, 0.1, 0, 0])
LEVELS = np.array([0.1, 4.1, 7.0, 4.9, 5.2, 7.3, 5.6, 0.7])
KNOTS, LEAKS = np.array([0, 2.2, 2.3, 2.4, 24]), np.array([0, 0, 9, 0, 0.1])


def write_oral():
    write("oral.c", ORAL)
    rows = zip(TIMES, DOSES, DRIPS, LEVELS, strict=True)
    write(
        "oral.csv",
        "t,dose,drip,level\n" + "".join(f"{t},{d or ''},{r},{y}\n" for t, d, r, y in rows),
    )
    write("leak.csv", "t,leak\n" + "".join(map("{},{}\n".format, KNOTS, LEAKS)))
    write(
        "oral.yaml",
        """
        model: oral.c
        data: oral.csv
        inputs: leak.csv
        parameters: {absorption: 1.3, elimination: 0.2, noise: 0.3}
        priors: {absorption: 'lognormal(0, 1)', elimination: 'lognormal(-2, 1)'}
        """,
    )


def oral_levels(absorption, elimination, hold=False):
    """By the exponential of a system that includes the forcing and its slope."""
    system = np.diag([-absorption, -elimination, 0, 0]) + np.diag([0, 1, 1], 1)
    system[1, 0] = absorption
    state, levels = np.zeros(4), [0.0]
    for row in range(len(TIMES) - 1):
        state[0] += DOSES[row]
        inside = KNOTS[(TIMES[row] < KNOTS) & (TIMES[row + 1] > KNOTS)]
        stops = np.r_[TIMES[row], inside, TIMES[row + 1]]
        for start, length in zip(stops, np.diff(stops), strict=False):
            knot = np.searchsorted(KNOTS, start, "right") - 1
            state[3] = 0 if hold else np.diff(LEAKS)[knot] / np.diff(KNOTS)[knot]
            state[2] = DRIPS[row] + LEAKS[knot] + state[3] * (start - KNOTS[knot])
            state = linalg.expm(system * length) @ state
        levels.append(state[1])
    return np.array(levels)


def oral_log_likelihood(absorption, elimination):
    return stats.norm.logpdf(LEVELS, oral_levels(absorption, elimination), 0.3).sum()


@pytest.mark.parametrize("absorption", [1.3, 1e6])
@pytest.mark.parametrize("interpolate", ["linear", "hold"])
def test_it_stops_at_every_dose_action_and_input(absorption, interpolate):
    write_oral()
    inputs = f"--set 'inputs={{file: leak.csv, interpolate: {interpolate}}}'"
    result = summary(f"filter oral.yaml {inputs} --set parameters.absorption={absorption}")
    assert result["step"] == "gap"
    exact = oral_levels(absorption, 0.2, interpolate == "hold")
    assert_close(dataset("oral.filter.h5", "states/mean")[:, 1], exact, 1e-6 * exact.max())


def test_it_is_smooth_enough_for_gradients_and_hessians():
    write_oral()
    best = optimize.minimize(lambda at: -oral_log_likelihood(*at), [1.3, 0.2], method="Nelder-Mead",
                             options={"xatol": 1e-8, "fatol": 1e-12})  # fmt: skip
    found = summary("fit oral.yaml --set fit.method=direct")["parameters"]
    assert_close([found[name]["estimate"] for name in found], best.x, 1e-4)
    steps = 1e-5 * np.eye(2)
    point = np.array([1.3, 0.2])
    exact = [
        (oral_log_likelihood(*point + s) - oral_log_likelihood(*point - s)) / 2e-5 for s in steps
    ]
    score = summary("score oral.yaml")["score"]
    assert_close(np.divide(score, exact), [1, 1], 1e-3)


def test_a_blank_action_that_it_reads_is_refused():
    write_oral()
    edit("oral.csv", "0.4,,0.0", "0.4,,")
    refuses("^oral.csv:3: the action drip is missing.*only IMPULSE reads it", "filter oral.yaml")


SPRING = """
    #include <nestor/model.h>
    PARAMS(stiffness);
    STATE(place, speed);
    OBSERVATION(reading);
    INITIAL { sample(x->place, normal(1, 0.5)); }
    RATE { rate->place = x->speed; rate->speed = -p->stiffness * x->place - 0.3 * x->speed; }
    TRANSITION { sample(next->speed, normal(x->speed, 0.4)); }
    OBSERVE { sample(y->reading, normal(x->place, 0.3)); }
"""


def write_spring():
    write("spring.c", SPRING)
    readings = np.random.default_rng(3).normal(np.cos(1.4 * np.arange(15)), 0.4).round(2)
    write("spring.csv", "t,reading\n" + "".join(map("{},{}\n".format, range(15), readings)))
    write("spring.yaml", "{model: spring.c, data: spring.csv, parameters: {stiffness: 2}}")
    move = linalg.expm(np.array([[0, 1], [-2, -0.3]])), np.zeros(2), np.diag([0, 0.4**2])
    return kalman(readings, ([1, 0], np.diag([0.25, 0])), move, ([[1, 0]], 0.3**2))


def test_linear_equations_with_noise_after_them_get_the_kalman_filter():
    exact = write_spring()
    result = summary("filter spring.yaml")
    assert result["method"] == "kalman"
    assert_close(result["log_likelihood"], exact.increments.sum(), 1e-5)
    assert_moments("spring.filter.h5", exact.mean, exact.sd, 1e-4)
    edit("spring.c", "* x->place", "* (x->place > 50 ? 50 : x->place)")
    result = summary("filter spring.yaml --force")
    assert result["method"] == "bootstrap"
    assert_log_likelihood(result, exact.increments.sum(), max_stderr=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["guided", "enkf"])
def test_other_filters_take_it(method):
    exact = write_spring()
    nestor(f"filter spring.yaml --set filter.method={method}")
    assert_close(dataset("spring.filter.h5", "states/mean"), exact.mean, 0.05)


@pytest.mark.slow
def test_a_gpu_integrates_as_the_cpu_does():
    write_oral()
    run = "filter oral.yaml --force --set parameters.absorption=1e6"
    gpu = summary(f"{run} --device gpu", env=ONE_GPU | {"CUDA_VISIBLE_DEVICES": 0})
    assert gpu["device"] == "gpu"
    assert_close(gpu["log_likelihood"], oral_log_likelihood(1e6, 0.2), 1e-3)


@pytest.mark.parametrize("hidden", [True, False])
def test_a_design_has_the_information_of_its_closed_form(hidden):
    """The state is linear in the one unknown, and every action is 1."""
    noise = (
        "OBSERVATION(reading); OBSERVE { sample(y->reading, normal(x->level, 0.3)); }"
        if hidden
        else "TRANSITION { sample(next->level, normal(x->level, 0.3)); }"
    )
    write(
        "tap.c",
        f"""
        #include <nestor/model.h>
        PARAMS(gain);
        STATE(level);
        ACTION(valve);
        RATE {{ rate->level = p->gain * u->valve - x->level; }}
        {noise}
        """,
    )
    write(
        "tap.yaml",
        """
        model: tap.c
        priors: {gain: 'normal(0, 1)'}
        actions: {valve: [0.9999, 1]}
        time: {interval: 0.5, horizon: 3}
        train: {iterations: 2}
        """,
    )
    loadings = 1 - np.exp(-0.5 * (np.arange(1, 4) if hidden else np.ones(3)))
    policy = summary("train tap.yaml")["policy"]
    exact = 0.5 * np.log1p((loadings**2).sum() / 0.3**2)
    assert_estimate(policy["mean"], policy["stderr"], exact, max_stderr=0.02)
    assert summary("check tap.yaml")["vectorised"]


def write_blow_up():
    """The level is 1 / (1 - growth t), so it has no value at t = 1 if the growth is above 1."""
    write(
        "blow.c",
        """
        #include <nestor/model.h>
        PARAMS(growth);
        STATE(level);
        OBSERVATION(reading);
        INITIAL { x->level = 1; }
        RATE { rate->level = p->growth > 3 ? sqrt(-x->level) : p->growth * x->level * x->level; }
        OBSERVE { sample(y->reading, normal(1 / x->level, 0.5)); }
        """,
    )
    write("blow.csv", "t,reading\n0,\n1,0.4\n")
    write("blow.yaml", "{model: blow.c, data: blow.csv, priors: {growth: 'uniform(0, 1.25)'}}")


def test_a_failure_stops_a_filter_with_its_cause():
    write_blow_up()
    run = "filter blow.yaml --set parameters.growth="
    fails(
        r"^blow.c:6: RATE cannot be integrated past t = 0\.(5|49999).*growth = 2.*blows up",
        run + "2",
    )
    fails("^blow.c:6: RATE is not finite at t = 0,", run + "4")
    write("spring.c", SPRING)
    write("spring.yaml", "{model: spring.c, parameters: {stiffness: 1e12}, time: {horizon: 1}}")
    fails("^spring.c:6: RATE took 100000 steps to reach only t = 0.0", "simulate spring.yaml")


def test_a_fit_counts_the_particles_that_fail_and_says_why():
    write_blow_up()
    result = summary("fit blow.yaml")
    assert result["invalid"]["particles"] > 0.2 * 4000 - 4 * 25
    assert "RATE cannot be integrated past" in result["invalid"]["first"]
    evidence = np.diff(stats.norm.cdf([0, 1], 0.6, 0.5))[0] / 1.25
    assert_estimate(result["log_evidence"], result["stderr"], np.log(evidence), max_stderr=0.02)


def test_misuses_are_refused():
    refuses(
        "time.tolerance is for the integrator of RATE", "filter nile.yaml --set time.tolerance=1e-4"
    )
    write_spring()
    refuses("time.tolerance must be", "filter spring.yaml --set time.tolerance=0")
    edit("spring.c", "rate->place = x->speed;", "sample(rate->place, normal(0, 1));")
    refuses("^spring.c:6:.*not in IMPULSE, RATE", "filter spring.yaml")


def test_an_index_that_leaves_its_array_is_caught():
    write("awkward.c", AWKWARD.replace("- x->chain[i];", "- x->chain[i + (int)p->which];"))
    write("awkward.yaml", "{model: awkward.c, parameters: {which: 1}, time: {horizon: 1}}")
    fails("^awkward.c:17: .*RATE", "simulate awkward.yaml")


def test_an_unstable_step_is_never_accepted():
    """A drug binds its target, so fast that the first explicit steps after a dose are unstable."""
    write(
        "bind.c",
        """
        #include <nestor/model.h>
        PARAMS(binding);
        STATE(drug, target, bound);
        ACTION(dose);
        INITIAL { x->target = 10; }
        IMPULSE { next->drug += u->dose / 3.19048687; }
        RATE {
            double flow = p->binding * x->drug * x->target - 5 * x->bound;
            rate->drug = -0.108523621 * x->drug - flow;
            rate->target = 1 - 0.1 * x->target - flow;
            rate->bound = flow - 0.2 * x->bound;
        }
        """,
    )
    write(
        "bind.yaml",
        """
        model: bind.c
        priors: {binding: 'uniform(65, 66.5)'}
        actions: {dose: {values: [40, 120]}}
        time: {interval: 12, horizon: 3, tolerance: 1e-3}
        simulate: {episodes: 5000}
        """,
    )
    nestor("simulate bind.yaml")
    assert table("bind.simulate.csv")["target"].min() > 0


def test_a_design_counts_the_samples_that_fail_and_gives_them_no_weight():
    """The rate fails for a 2000th of the prior. There a frozen state would fit the data well."""
    write(
        "edge.c",
        """
        #include <nestor/model.h>
        PARAMS(k);
        STATE(level);
        ACTION(idle);
        OBSERVATION(seen);
        INITIAL { x->level = 1; }
        RATE { rate->level = p->k > 0.9995 ? sqrt(-x->level) : -p->k * x->level; }
        OBSERVE { sample(y->seen, normal(x->level, 0.5)); }
        """,
    )
    write(
        "edge.yaml",
        """
        model: edge.c
        priors: {k: 'uniform(0, 1)'}
        actions: {idle: [0, 1]}
        time: {horizon: 2}
        evaluate: {episodes: 8, baselines: [random], contrasts: 16384, samples: 64}
        """,
    )
    failing = summary("evaluate edge.yaml")
    # A contrast that fails does so in both steps.
    expected = 8 * 16384 * 0.0005
    assert_close(failing["invalid"]["integrations"] / 2, expected, 4 * np.sqrt(expected))
    shared = summary("evaluate edge.yaml --force", ranks=2)
    assert shared["invalid"] == failing["invalid"]
    edit("edge.c", "sqrt(-x->level)", "100")
    sound = summary("evaluate edge.yaml --force")
    assert "invalid" not in sound
    assert_close(failing["baselines"]["random"]["spce"], sound["baselines"]["random"]["spce"], 1e-7)


def test_a_pulse_is_seen_with_the_step_that_a_result_records():
    write(
        "pulse.c",
        """
        #include <nestor/model.h>
        STATE(level);
        OBSERVATION(seen);
        RATE { rate->level = t > 41 && t < 42 ? 1 : 0; }
        OBSERVE { sample(y->seen, normal(x->level, 0.1)); }
        """,
    )
    write("pulse.csv", "t,seen\n0,0\n100,1\n")
    write("pulse.yaml", "{model: pulse.c, data: pulse.csv, time: {step: gap}}")
    exact = 2 * stats.norm.logpdf(0, 0, 0.1)
    assert_close(summary("filter pulse.yaml")["log_likelihood"], exact, 1e-4)


def test_a_window_of_the_state_is_not_stepped_over():
    write(
        "gut.c",
        """
        #include <nestor/model.h>
        PARAMS(speed);
        STATE(place, gut);
        OBSERVATION(left);
        INITIAL { x->gut = 1; }
        RATE {
            rate->place = p->speed;
            rate->gut = x->place > 0.3 && x->place < 0.4 ? -x->gut : 0;
        }
        OBSERVE { sample(y->left, normal(x->gut, 0.1)); }
        """,
    )
    write(
        "gut.yaml",
        """
        model: gut.c
        priors: {speed: 'uniform(0.05, 0.2)'}
        time: {start: 0, horizon: 1, interval: 12}
        simulate: {episodes: 200}
        """,
    )
    nestor("simulate gut.yaml")
    rows = table("gut.simulate.csv")
    ends = rows["time"] == 12
    assert_close(rows["gut"][ends], np.exp(-0.1 / rows["speed"][ends]), 1e-4)
    write("gut.csv", "time,left\n12,0.5\n")
    write("seen.yaml", "{model: gut.c, data: gut.csv, time: {start: 0}, parameters: {speed: 0.14}}")
    expected = stats.norm.logpdf(0.5, np.exp(-0.1 / 0.14), 0.1)
    assert_close(summary("filter seen.yaml")["log_likelihood"], expected, 1e-4)


def test_a_rate_that_keeps_switching_fails_early_and_puts_a_fit_in_doubt():
    """The room reaches its set point, where the heater chatters, if the power is above 1.25."""
    write(
        "room.c",
        """
        #include <nestor/model.h>
        PARAMS(power);
        STATE(heat);
        OBSERVATION(reading);
        INITIAL { x->heat = 18; }
        RATE { rate->heat = (x->heat < 20 ? p->power : 0) - (x->heat - 10) / 10; }
        OBSERVE { sample(y->reading, normal(x->heat, 0.1)); }
        """,
    )
    write("room.csv", "time,reading\n0,\n6,20\n")
    write(
        "room.yaml",
        "{model: room.c, data: room.csv, priors: {power: 'uniform(0.5, 1.4)'},"
        " fit: {particles: 64}}",
    )
    fails("^room.c:6: RATE makes no headway.*smooth", "filter room.yaml --set parameters.power=2")
    assert "integrator gives up" in summary("fit room.yaml", status=3)["doubt"]
    write("room.csv", "time,reading\n0,\n6,18\n")
    far = summary("fit room.yaml --force", status=WRITTEN)
    assert far["invalid"]["particles"] > 0
    assert "integrator gives up" not in (far.get("doubt") or "")
