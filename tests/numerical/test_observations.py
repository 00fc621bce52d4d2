"""What a value in the data counts for, when OBSERVE samples it, assigns it, or does neither."""

import numpy as np
import pytest
from scipy import stats

from harness import (
    assert_close,
    assert_estimate,
    dataset,
    edit,
    fails,
    nestor,
    refuses,
    summary,
    write,
)
from harness.reference import forward_backward, grid_filter

READINGS = [2, 2.2, 1.8]
NODES = np.arange(-7, 7, 0.025) + 0.0125


def autoregression(observe, declarations="OBSERVATION(v);"):
    write(
        "m.c",
        f"""
        #include <nestor/model.h>
        STATE(a);
        {declarations}
        INITIAL {{ sample(x->a, normal(0, 1)); }}
        TRANSITION {{ sample(next->a, normal(0.5 * x->a, 1)); }}
        OBSERVE {{ {observe} }}
        """,
    )
    write("m.csv", "time,v\n" + "".join(f"{t},{v}\n" for t, v in enumerate(READINGS)))
    write("m.yaml", "{model: m.c, data: m.csv, filter: {replicates: 16}}")


def on_grid(density, readings=READINGS):
    return grid_filter(
        readings, NODES, stats.norm.pdf, lambda x, to: stats.norm.pdf(to, 0.5 * x), density
    )


def assert_filters_as(exact, options="", max_stderr=0.02):
    result = summary(f"filter m.yaml --force {options}")
    assert_estimate(
        result["log_likelihood"],
        result["stderr"],
        exact.log_likelihood,
        max_stderr=max_stderr,
        slack=1e-3,
    )
    assert_close(dataset("m.filter.h5", "/states/mean"), exact.mean, 2.5 * max_stderr)


DETECTOR = "if (x->a > 0) sample(y->v, normal(x->a, 0.5));"


def detected(x, v):
    return (x > 0) * stats.norm.pdf(v, x, 0.5)


def test_a_value_that_was_not_sampled_has_probability_zero():
    autoregression(DETECTOR)
    exact = on_grid(detected)
    assert_close(exact.log_likelihood, -5.753, 1e-3)
    assert_filters_as(exact)
    write("m.csv", "time,v\n0,0.1\n1,-0.3\n")
    assert_filters_as(on_grid(detected, [0.1, -0.3]))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["twisted", "nested", "coupled"])
def test_the_other_particle_filters_give_it_probability_zero(method):
    autoregression(DETECTOR, "PARAMS(spare); OBSERVATION(v);")
    against = "--set filter.against.spare=1" if method == "coupled" else ""
    options = f"--set filter.method={method} --set parameters.spare=0 --set filter.particles=4096"
    assert_filters_as(on_grid(detected), f"{options} {against}", max_stderr=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ekf", "guided", "enkf"])
def test_filters_that_cannot_weigh_such_a_value_refuse(method):
    autoregression(DETECTOR)
    refuses(
        r"^m.c:6: OBSERVE does not always sample 'v' where m.csv:\d",
        f"filter m.yaml --set filter.method={method}",
    )


@pytest.mark.slow
def test_smoothers_and_fits_give_it_probability_zero():
    autoregression(DETECTOR.replace("> 0", "> p->limit"), "PARAMS(limit); OBSERVATION(v);")
    nestor("smooth m.yaml --set parameters.limit=0")
    assert_close(dataset("m.smooth.h5", "/states/mean"), on_grid(detected).smooth_mean, 0.03)
    limits = np.arange(0.025, 2, 0.05)
    likelihood = np.exp(
        [on_grid(lambda x, v, c=c: (x > c) * detected(x, v)).log_likelihood for c in limits]
    )
    result = summary("fit m.yaml --set 'priors.limit=uniform(0, 2)'")
    assert_close(
        result["parameters"]["limit"]["estimate"], np.average(limits, weights=likelihood), 0.06
    )
    assert_estimate(
        result["log_evidence"],
        result["stderr"],
        np.log(likelihood.mean()),
        max_stderr=0.05,
        slack=0.01,
    )
    assert summary("check m.yaml --set parameters.limit=0")["vectorised"]


def test_a_factor_for_something_else_does_not_stand_for_it():
    autoregression(f"factor(-0.1 * x->a * x->a); {DETECTOR}")
    assert_filters_as(on_grid(lambda x, v: np.exp(-0.1 * x * x) * detected(x, v)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "term", ["x->a > -9 ? 0 : -INFINITY", "isnan(y->v) ? -1 : 0", "(t > 5) * log(erfc(x->a) / 2)"]
)
def test_a_factor_of_zero_beside_the_sample_does_not_stand_for_it(term):
    autoregression(f"factor({term}); {DETECTOR}")
    assert_filters_as(on_grid(detected))


@pytest.mark.slow
def test_a_factor_beside_the_sample_stands_for_it_where_it_is_switched_on():
    sampling = "if (t != 1 && x->a > 0) sample(y->v, normal(x->a, 0.5));"
    autoregression(f"factor((t == 1) * -0.5 * x->a * x->a); {sampling}")
    assert_filters_as(on_grid(lambda x, v: np.exp(-x * x / 2) if v == 2.2 else detected(x, v)))


@pytest.mark.slow
def test_a_factor_that_the_row_switches_on_stands_even_where_it_rounds_to_zero():
    observe = """factor(in->below * log(0.5 * erfc((p->mu - in->limit) / sqrt(2))));
                 if (in->below == 0) sample(y->v, normal(p->mu, 1));"""
    rows = "v,below,limit\n2,0,0\n0,1,0\n50,1,50\n"
    stateless(observe, "OBSERVATION(v); INPUT(below, limit);", rows)
    exact = stats.norm.logpdf(1) + stats.norm.logcdf(-1)
    assert_close(summary("filter m.yaml")["log_likelihood"], exact, 1e-6)


@pytest.mark.slow
def test_a_factor_stands_only_for_its_own_field():
    censoring = "if (in->below > 0) factor(-1); else { sample(y->w, normal(0, 1)); factor(-2); }"
    autoregression(f"{censoring} {DETECTOR}", "OBSERVATION(v, w); INPUT(below);")
    write("m.csv", "time,v,w,below\n0,2,0,1\n1,2.2,0,0\n2,1.8,0,1\n")
    exact = on_grid(detected)
    exact.increments += [-1, stats.norm.logpdf(0) - 2, -1]
    assert_filters_as(exact)


@pytest.mark.slow
def test_a_factor_that_indexes_is_given_no_mixture_of_two_rows():
    declarations = "OBSERVATION(k); INPUT(n); static const double odds[3] = {0.5, 0.3, 0.2};"
    stateless("factor(log(odds[(int)(in->n - y->k)]));", declarations, "n,k\n2,1\n6,6\n2,0\n")
    assert_close(summary("filter m.yaml")["log_likelihood"], np.log(0.03), 1e-6)


@pytest.mark.slow
def test_a_factor_in_place_of_the_sample_stands_for_it():
    autoregression(f"{DETECTOR} else factor(log(0.01));")
    assert_filters_as(on_grid(lambda x, v: detected(x, v) + 0.01 * (x <= 0)))


@pytest.mark.slow
def test_a_column_that_is_sampled_only_in_rare_states_is_not_taken_for_unused():
    autoregression(DETECTOR.replace("> 0", "> 3"))
    write("m.csv", "time,v\n0,3.2\n")
    exact = on_grid(lambda x, v: (x > 3) * detected(x, v), [3.2])
    assert_filters_as(exact, "--set filter.particles=100000", max_stderr=0.04)


@pytest.mark.slow
def test_a_value_that_is_assigned_only_in_rare_states_has_their_probability():
    autoregression("if (x->a > 3) y->v = 9; else sample(y->v, normal(x->a, 0.5));")
    write("m.csv", "time,v\n0,9\n")
    result = summary("filter m.yaml --set filter.particles=100000")
    assert_estimate(
        result["log_likelihood"], result["stderr"], stats.norm.logsf(3), max_stderr=0.04
    )


def test_a_model_may_test_for_missing_values_and_assign_constants():
    autoregression(
        "if (!isnan(y->v)) sample(y->v, normal(x->a, 0.5)); y->unit = 1;", "OBSERVATION(v, unit);"
    )
    write("m.csv", "time,v,unit\n0,2,1\n1,,1\n2,1.8,1\n")
    assert_filters_as(on_grid(lambda x, v: stats.norm.pdf(v, x, 0.5), [2, np.nan, 1.8]))


def stateless(observe, declarations, rows):
    write(
        "m.c", f"#include <nestor/model.h>\nPARAMS(mu);\n{declarations}\nOBSERVE {{ {observe} }}\n"
    )
    write("m.csv", rows)
    write("m.yaml", "{model: m.c, data: m.csv, parameters: {mu: 1}, priors: {mu: 'normal(0, 10)'}}")


@pytest.mark.parametrize(
    ("observe", "column"),
    [
        ("sample(y->v[1], normal(p->mu, 1));", r"v\[0\]"),
        pytest.param("factor(-pow(y->v[0] - p->mu, 2));", r"v\[1\]", marks=pytest.mark.slow),
        # Were it called without the data, this would index by a NaN.
        pytest.param(
            "sample(y->v[1], normal(p->mu * gain[(int)y->v[0]], 1));",
            r"v\[0\]",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_column_that_is_never_sampled_is_refused(observe, column):
    stateless(
        observe, "OBSERVATION(v[2]); static const double gain[2] = {1, 2};", "v[0],v[1]\n1,0\n1,2\n"
    )
    refuses(f"^m.c:4: OBSERVE never samples '{column}', though m.csv:2 has", "filter m.yaml")


# A count that is not whole, or that is missing, would make this loop for ever.
LOG_FACTORIAL = "double s = 0; for (int k = 0; k != y->n; k++) s += log(k + 1);"
BRIEFLY = {"NESTOR_BLOCK_TIMEOUT": 2}


@pytest.mark.slow
@pytest.mark.parametrize("rows", ["n,v\n3,1\n3,2\n", "n,v\n3,1\n4,2\n"], ids=["equal", "varied"])
def test_a_loop_over_a_count_is_given_no_other_count(rows):
    stateless(f"{LOG_FACTORIAL} sample(y->v, normal(s, 1));", "OBSERVATION(n, v);", rows)
    refuses("^m.c:4: OBSERVE never samples 'n'", "filter m.yaml", env=BRIEFLY, timeout=60)


@pytest.mark.slow
@pytest.mark.parametrize(
    "then",
    ["sample(y->n, poisson(3));", "y->n = in->trials;"],
    ids=["sampled", "assigned"],
)
def test_a_count_that_is_read_before_it_is_set_keeps_its_datum(then):
    observe = f"{LOG_FACTORIAL} sample(y->v, normal(s, 1)); {then}"
    stateless(observe, "OBSERVATION(n, v); INPUT(trials);", "n,v,trials\n3,1,3\n4,2,4\n")
    exact = stats.norm.logpdf([1, 2], np.log([6, 24])).sum()
    exact += stats.poisson.logpmf([3, 4], 3).sum() if "sample" in then else 0
    result = summary("filter m.yaml", env=BRIEFLY, timeout=60)
    assert_close(result["log_likelihood"], exact, 1e-6)


@pytest.mark.slow
def test_a_loop_that_a_fractional_count_makes_endless_is_named():
    # So few particles enter the loop that the filter meets it, and the audit does not.
    loop = "double s = 0; if (x->a > 3.5) for (int k = 0; k != y->v; k++) s += 1 / (k + 1.0);"
    autoregression(f"{loop} factor(-s);")
    run = "filter m.yaml --threads 1 --set filter.particles=100000"
    fails("OBSERVE has spent over 0.5 s", run, env={"NESTOR_BLOCK_TIMEOUT": 0.5}, timeout=40)


@pytest.mark.slow
def test_a_loop_over_a_count_in_the_state_is_given_no_fraction():
    loop = "double s = 0; for (int k = 0; k != x->a; k++) s += 1 / (k + 1.0);"
    autoregression(f"{loop} sample(y->v, normal(s, 1));")
    edit("m.c", "normal(0, 1)", "poisson(2)")
    edit("m.c", "normal(0.5 * x->a, 1)", "poisson(2)")
    counts = np.arange(30)
    means = np.cumsum([0, *1 / counts[1:]])
    exact = sum(np.log(stats.poisson.pmf(counts, 2) @ stats.norm.pdf(v, means)) for v in READINGS)
    result = summary("filter m.yaml", env=BRIEFLY, timeout=60)
    assert_estimate(result["log_likelihood"], result["stderr"], exact, max_stderr=0.02)


@pytest.mark.slow
def test_a_factor_that_loops_is_given_no_mixture_of_two_rows():
    observe = "double s = 0; for (int k = (int)in->first; k != y->last; k++) s += log(k);"
    declarations = "OBSERVATION(last); INPUT(first);"
    stateless(f"{observe} factor(-s);", declarations, "first,last\n1,3\n5,7\n")
    result = summary("filter m.yaml", env=BRIEFLY, timeout=60)
    assert_close(result["log_likelihood"], -np.log(1 * 2 * 5 * 6), 1e-6)


@pytest.mark.slow
def test_a_block_that_loops_is_known_to_assign_some_fields_and_leave_others():
    observe = """for (int k = 0; k < in->n; k++) {
                     sample(y->v[k], normal(p->mu, 1));
                     y->on[k] = 1;
                 }
                 y->count = in->n;"""
    header = "n,v[0],v[1],on[0],on[1],count\n2,0,3,1,1,2\n"
    stateless(observe, "OBSERVATION(v[2], on[2], count); INPUT(n);", f"{header}1,2,,1,,1\n")
    exact = stats.norm.logpdf([0, 3, 2], 1).sum()
    assert_close(summary("filter m.yaml")["log_likelihood"], exact, 1e-6)
    for row in ["1,2,5,1,,1", "1,2,,1,1,1", "1,2,,1,,2"]:
        write("m.csv", f"{header}{row}\n")
        assert summary("filter m.yaml --force")["lost"]["line"] == 3


def test_a_row_that_the_model_leaves_out_is_named():
    observe = "if (in->valid > 0) sample(y->v, normal(p->mu, 1));"
    stateless(observe, "OBSERVATION(v); INPUT(valid);", "v,valid\n1,1\n,0\n7,0\n")
    result = summary("filter m.yaml")
    assert result["log_likelihood"] is None
    assert result["lost"]["line"] == 4
    assert "v = 7" in result["lost"]["reason"]
    assert "did not sample it" in result["lost"]["reason"]


@pytest.mark.parametrize("censored", ["", "0.3"])
def test_a_factor_sees_every_row(censored):
    observe = """if (in->below > 0) factor(log(0.5 * erfc((p->mu - 0.3) / sqrt(2))));
                 else sample(y->v, normal(p->mu, 1));"""
    stateless(
        observe, "OBSERVATION(v); INPUT(below);", f"v,below\n2,0\n{censored},1\n{censored},1\n"
    )
    exact = stats.norm.logpdf(1) + 2 * stats.norm.logcdf(0.3 - 1)
    assert_close(summary("filter m.yaml")["log_likelihood"], exact, 1e-6)


def test_a_blank_in_a_flag_is_not_made_a_fraction():
    autoregression("sample(y->v, normal(1 + in->on, 1));", "OBSERVATION(v); INPUT(on);")
    write("m.csv", "t,v,on\n0,1,0\n1,1,.\n2,1,0\n3,1,.\n4,1,1\n")
    refuses("^m.csv:5: the input 'on' is blank .*inputs.interpolate", "filter m.yaml")
    write("on.csv", "t,on\n0,1\n2,.\n4,0\n")
    refuses("^on.csv:3: the input 'on' is blank", "filter m.yaml --set inputs=on.csv")

    def assert_inputs(inputs, options=""):
        result = summary(f"filter m.yaml --force {options}")
        assert_close(result["log_likelihood"], stats.norm.logpdf(inputs).sum(), 1e-6)

    assert_inputs([0, 0, 0, 0, 1], "--set inputs.interpolate=hold")
    assert_inputs([0, 0, 0, 0.5, 1], "--set inputs.interpolate=linear")
    write("m.csv", "t,v,on\n0,1,0\n1,1,.\n2,1,1\n3,1,2\n")
    assert_inputs([0, 0.5, 1, 2])


@pytest.mark.slow
def test_a_factor_that_cannot_take_a_missing_value_is_told_so():
    stateless("factor(-pow(y->v - p->mu, 2));", "OBSERVATION(v);", "t,v\n0,1\n1,\n2,3\n")
    fails("where m.csv:3 has no v .*isnan", "filter m.yaml")


MOVE = np.array([[0.7, 0.2, 0.1], [0.15, 0.8, 0.05], [0.3, 0.3, 0.4]])
EMIT = np.array([[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0, 0.1, 0.9]])


def lookup_tables():
    """A model that indexes by its draws, its state and its data. A NaN in any would crash it."""
    write(
        "m.c",
        """
        #include <nestor/model.h>
        STATE(regime);
        OBSERVATION(symbol);
        static const double move[3][3] = {{.7, .2, .1}, {.15, .8, .05}, {.3, .3, .4}};
        static const double emit[3][3] = {{.8, .2, 0}, {.1, .6, .3}, {0, .1, .9}};
        static const double start[2] = {0, 2};
        INITIAL {
            double coin = draw(bernoulli(0.5));
            x->regime = start[(int)coin];
        }
        TRANSITION {
            const double *row = move[(int)x->regime];
            double v = draw(uniform(0, 1));
            next->regime = (v > row[0]) + (v > row[0] + row[1]);
        }
        OBSERVE { factor(log(emit[(int)x->regime][(int)y->symbol])); }
        """,
    )
    symbols = np.random.default_rng(1).integers(3, size=20)
    write("m.csv", "t,symbol\n" + "".join(f"{t},{s}\n" for t, s in enumerate(symbols)))
    write(
        "m.yaml", "{model: m.c, data: m.csv, time: {start: -1, horizon: 3}, filter: {forecast: 2}}"
    )
    return forward_backward([0, 1, 2], np.array([0.5, 0, 0.5]) @ MOVE, MOVE, EMIT.T[symbols])


@pytest.mark.sanitized
def test_blocks_are_not_probed_with_values_that_they_cannot_meet():
    exact = lookup_tables()
    result = summary("filter m.yaml")
    assert_estimate(
        result["log_likelihood"], result["stderr"], exact.log_likelihood, max_stderr=0.04
    )
    assert_close(dataset("m.filter.h5", "/states/mean")[:20], exact.mean, 0.03)


@pytest.mark.slow
def test_no_command_calls_a_factor_without_its_data():
    exact = lookup_tables()
    nestor("smooth m.yaml")
    assert_close(dataset("m.smooth.h5", "/states/mean"), exact.smooth_mean, 0.05)
    methods = summary("check m.yaml --set 'time={start: -1}'")["methods"]
    assert methods["bootstrap"]["admitted"]
    assert "uses `factor`" in methods["enkf"]["reason"]
    refuses("^m.c:16: OBSERVE uses `factor`", "simulate m.yaml")
