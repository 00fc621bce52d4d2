"""`priors_from` carries a posterior's shape, is used or refused, and never counts a value twice."""

import h5py
import numpy as np
import pytest
from scipy import special, stats

from harness import TINY, assert_close, assert_estimate, nestor, refuses, summary, table, write
from harness.policies import assert_mean
from harness.posterior import estimates
from harness.stand_in import ONE_GPU

LATER = "m.yaml --force --set 'priors={}' --set priors_from=first.h5"
TWICE = "has already been given {} of the .* would count twice"
VALUES = np.round(np.random.default_rng(3).normal(2, 1, 30), 3)


def save(values, times=None, series=None):
    columns = {"unit": series, "t": times, "v": values}
    columns = {name: column for name, column in columns.items() if column is not None}
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    write("m.csv", "\n".join([",".join(columns), *rows]))


def fit_first(*columns, options=""):
    write(
        "m.c",
        """
        #include <nestor/model.h>
        PARAMS(mu, noise);
        OBSERVATION(v);
        OBSERVE { sample(y->v, normal(p->mu, p->noise)); }
        """,
    )
    write(
        "m.yaml", "{model: m.c, data: m.csv, parameters: {noise: 1}, priors: {mu: 'normal(0, 10)'}}"
    )
    save(*columns)
    nestor(f"fit m.yaml -o first.h5 {options}")


def assert_posterior_of(values, options=""):
    posterior = summary(f"fit {LATER} {options}")["parameters"]["mu"]
    sd = (len(values) + 0.01) ** -0.5
    assert_close([posterior["estimate"], posterior["sd"]], [sd**2 * sum(values), sd], 0.12 * sd)


def test_two_fits_in_turn_give_the_posterior_of_all_the_data():
    fit_first(VALUES[:10])
    save(VALUES[10:])
    assert_posterior_of(VALUES)


def test_a_prior_that_would_have_no_effect_is_refused():
    fit_first(VALUES[:10])
    save(VALUES[10:])
    refuses(
        "no effect, as `priors` takes its place for mu", "fit m.yaml --set priors_from=first.h5"
    )
    refuses("direct maximises the likelihood alone", f"fit {LATER} --set fit.method=direct")
    valued = f"{LATER} --set parameters.mu=0"
    for command in ("filter", "smooth", "score"):
        refuses(f"`{command}` takes the values under `parameters`", f"{command} {valued}")
    refuses("no effect, as `parameters` takes", f"simulate {valued} --set time.horizon=1")
    assert summary(f"filter {valued} --set priors_from=")["rows"] == 20


@pytest.mark.slow
def test_a_parameter_that_takes_another_prior_is_pointed_out():
    noise = "--set 'priors.noise=lognormal(0, 1)'"
    fit_first(VALUES[:10], options=noise)
    save(VALUES[10:])
    assert (
        "`priors` takes the place of priors_from for noise" in nestor(f"fit {LATER} {noise}").stderr
    )


@pytest.mark.parametrize(
    ("values", "times", "reused"),
    [
        (VALUES[:20], range(20), 20),  # the same
        (VALUES, range(30), 20),  # with more rows
        (VALUES[15:], range(15, 30), 5),  # a window that has moved on
        (VALUES[:20][::-1], None, 20),  # in another order, and with no times
        ([9, *VALUES[1:20]], range(20), 19),  # with one value corrected
    ],
)
def test_data_that_the_prior_has_used_are_refused(values, times, reused):
    fit_first(VALUES[:20], range(20))
    save(values, times)
    refuses(TWICE.format(reused), f"fit {LATER}")


def test_counts_that_agree_by_chance_are_new_data():
    first, second = np.random.default_rng(4).integers(2, size=(2, 40))
    fit_first(first)
    refuses(TWICE.format(40), f"fit {LATER}")
    save([*first, *second])
    refuses(TWICE.format(40), f"fit {LATER}")
    save(second)
    assert_posterior_of([*first, *second])


COUNTS = np.random.default_rng(5).poisson(3, 120)
CORRECTED = COUNTS + (np.arange(120) == 7)


@pytest.mark.parametrize(
    ("values", "times", "reused"),
    [
        (CORRECTED[:60], range(60), 59),
        (CORRECTED, range(120), 59),
        (COUNTS[40:100], range(40, 100), 20),
    ],
    ids=["corrected", "corrected_and_longer", "window"],
)
def test_counts_that_agree_beyond_chance_are_refused(values, times, reused):
    fit_first(COUNTS[:60], range(60))
    save(values, times)
    refuses(TWICE.format(reused), f"fit {LATER}")


def test_many_short_series_of_counts_are_judged_together():
    grouped, times, units = "--set data.group=unit", [0, 1] * 30, np.arange(60) // 2
    fit_first(COUNTS[:60], times, units, options=grouped)
    save(CORRECTED[:60], times, units)
    refuses(TWICE.format(59), f"fit {LATER} {grouped}")
    save(COUNTS[60:], times, units)
    assert_posterior_of(COUNTS, grouped)


@pytest.mark.parametrize(
    ("first", "second"),
    [([0] * 4, [0, 0, 0, 0, 1, 0]), ([0] * 50 + [1] * 50, [0] * 48 + [1] * 52)],
    ids=["zeros", "two_runs"],
)
def test_series_that_seldom_change_may_agree_by_chance(first, second):
    fit_first(first)
    save(second)
    assert_posterior_of([*first, *second])


def test_series_are_compared_by_name():
    grouped, times = "--set data.group=unit", [*range(10)] * 2
    fit_first(VALUES[:20], times, ["a"] * 10 + ["b"] * 10, options=grouped)
    save(VALUES[10:], times, ["b"] * 10 + ["c"] * 10)
    refuses(TWICE.format(10), f"fit {LATER} {grouped}")
    save(VALUES[10:20], range(10))
    refuses(TWICE.format(10), f"fit {LATER}")
    save(VALUES[20:], range(10), ["b"] * 10)
    assert_posterior_of(VALUES, grouped)


def test_the_data_of_a_whole_chain_of_fits_are_remembered():
    fit_first(VALUES[:10])
    save(VALUES[10:20])
    nestor(f"fit {LATER} -o second.h5")
    save(VALUES[:10])
    refuses(TWICE.format(10), f"fit {LATER} --set priors_from=second.h5")


def test_a_result_of_an_earlier_release_is_checked_by_its_observed_data():
    fit_first(VALUES[:20], range(20), ["a"] * 20, options="--set data.group=unit")
    with h5py.File("first.h5", "r+") as file:
        del file["used_data"]
    refuses(TWICE.format(20), f"fit {LATER} --set data.group=unit")


@pytest.mark.slow
def test_rows_with_actions_are_known_by_those_and_not_by_their_order():
    run = "fit line.yaml --force --set data=rows.csv --set parameters.noise=1"
    later = f"{run} --set 'priors={{}}' --set priors_from=first.h5"
    write("rows.csv", "place,height\n1,0\n3,1\n2,1\n4,0\n")
    nestor(f"{run} -o first.h5")
    write("rows.csv", "place,height\n0,1\n1,0\n2,1\n3,1\n4,0\n")
    refuses(TWICE.format(4), later)
    write("rows.csv", "place,height\n5,0\n7,1\n6,1\n8,0\n")
    assert summary(later)["rows"] == 4


# The experiment `k` measures one of these, with an sd of 0.1; but the last has an sd of exp(a).
MEANS = ["b - a * a", "sqrt(a * a + b * b)", "a * b", "a + b", "a", "b", "b"]
RIDGE, RADIUS, PRODUCT, SUM, A, B, FUNNEL = range(len(MEANS))
SHAPES = {
    "ridge": ([(RIDGE, 0.1), (RIDGE, -0.1)], [(A, 1.4)]),
    "ring": ([(RADIUS, 1.5), (RADIUS, 1.6)], [(SUM, 1.9)]),
    "modes": ([(PRODUCT, -1.5), (SUM, 0.5)], [(A, 1.4)]),
    "neck": ([(FUNNEL, 0)], [(A, -2.5)]),
    "mouth": ([(FUNNEL, 0)], [(B, 0.8)]),
}


def save_experiments(rows):
    write("m.csv", "\n".join(["k,v", *(f"{k},{v}" for k, v in rows)]))


def fit_shape(rows):
    mean = "".join(f"u->k == {k} ? {text} : " for k, text in enumerate(MEANS))
    write(
        "m.c",
        f"""
        #include <nestor/model.h>
        PARAMS(a, b);
        ACTION(k);
        OBSERVATION(v);
        OBSERVE {{
            double a = p->a, b = p->b, wide = exp(a);
            sample(y->v, normal({mean}0, u->k == {FUNNEL} ? wide : 0.1));
        }}
        """,
    )
    write("m.yaml", "{model: m.c, data: m.csv, priors: {a: 'normal(0, 1.5)', b: 'normal(0, 1.5)'}}")
    save_experiments(rows)
    nestor("fit m.yaml -o first.h5")


def shape_posterior(rows):
    """By quadrature, on nodes that crowd towards the funnel's neck."""
    steps = np.linspace(-8, 8, 800), np.linspace(-9, 9, 1200)
    a, b = np.meshgrid(steps[0], 0.002 * np.sinh(steps[1]))
    area = np.gradient(a, axis=1) * np.gradient(b, axis=0)
    log_weight = np.log(area) + stats.norm.logpdf(a, 0, 1.5) + stats.norm.logpdf(b, 0, 1.5)
    means = [b - a * a, np.hypot(a, b), a * b, a + b, a, b, b]
    for k, value in rows:
        log_weight += stats.norm.logpdf(value, means[k], np.exp(a) if k == FUNNEL else 0.1)
    return np.array([a.ravel(), b.ravel()]), log_weight.ravel()


def assert_is_posterior(result, names, nodes, log_weight, earlier_log_weight, widths=0.2):
    """The evidence is that of the new data, given the earlier."""
    weight = special.softmax(log_weight)
    mean = nodes @ weight
    sd = np.sqrt((nodes - mean[:, None]) ** 2 @ weight)
    assert_close(estimates(result, names), mean, 0.25 * sd)
    assert_close(estimates(result, names, "sd"), sd, relative=widths)
    log_evidence = special.logsumexp(log_weight) - special.logsumexp(earlier_log_weight)
    assert_estimate(result["log_evidence"], result["stderr"], log_evidence, max_stderr=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_carries_over_as_if_the_data_were_fitted_together(shape):
    first, second = SHAPES[shape]
    fit_shape(first)
    save_experiments(second)
    result = summary(f"fit {LATER}")
    # A few draws of wider components reach the neck.
    widths = 0.4 if shape == "neck" else 0.2
    both = shape_posterior(first + second)
    assert_is_posterior(result, "ab", *both, shape_posterior(first)[1], widths)


@pytest.mark.slow
def test_nuts_follows_the_gradient_of_a_carried_prior():
    first, second = SHAPES["ridge"]
    fit_shape(first)
    save_experiments(second)
    result = summary(f"fit {LATER} --set fit.method=nuts")
    assert (result["gradients"], result["draws"]) == ("automatic", 8000)
    assert np.all(estimates(result, "ab", "ess") > 800)
    assert_is_posterior(result, "ab", *shape_posterior(first + second), shape_posterior(first)[1])


@pytest.mark.slow
def test_counts_carry_over_with_their_ridge_and_their_modes():
    """A catch says little but n x share. A sign and an offset trade off in two modes."""
    write(
        "m.c",
        """
        #include <nestor/model.h>
        PARAMS(n, share, flipped, offset);
        OBSERVATION(caught, seen, level, alone);
        OBSERVE {
            sample(y->caught, poisson(20 * p->n * p->share));
            sample(y->seen, normal(p->share, 0.03));
            sample(y->level, normal(p->offset + 2 * p->flipped, 0.1));
            sample(y->alone, normal(p->offset, 1));
        }
        """,
    )
    priors = "n: 'poisson(40)', share: 'beta(2, 2)', flipped: 'bernoulli(0.4)'"
    write("m.yaml", f"{{model: m.c, data: m.csv, priors: {{{priors}, offset: 'normal(0, 1)'}}}}")
    write("m.csv", "caught,seen,level,alone\n400,,1,\n")
    nestor("fit m.yaml -o first.h5")
    write("m.csv", "caught,seen,level,alone\n,0.43,,-0.6\n")
    result = summary(f"fit {LATER}")

    axes = np.arange(15, 80), np.linspace(0.2, 0.9, 176), [0, 1], np.linspace(-1.5, 1.5, 61)
    n, share, flipped, offset = nodes = np.reshape(np.meshgrid(*axes), (4, -1))
    earlier = stats.poisson.logpmf(n, 40) + stats.beta.logpdf(share, 2, 2)
    earlier += stats.bernoulli.logpmf(flipped, 0.4) + stats.norm.logpdf(offset)
    earlier += stats.poisson.logpmf(400, 20 * n * share)
    earlier += stats.norm.logpdf(1, offset + 2 * flipped, 0.1)
    both = earlier + stats.norm.logpdf(0.43, share, 0.03) + stats.norm.logpdf(-0.6, offset)
    assert_is_posterior(result, ["n", "share", "flipped", "offset"], nodes, both, earlier)


def replace_draws(draws, names=None):
    """Makes first.h5 the posterior that has draws[draw][parameter]."""
    with h5py.File("first.h5", "r+") as file:
        new = {"value": draws[None]}
        if names:
            new["parameter"] = np.array(names, dtype="S")
            new["support"] = np.array(["normal(0, 1)"] * len(names), dtype="S")
        for name, values in new.items():
            del file["draws"][name]
            file["draws"][name] = values


def test_a_prior_from_a_fit_that_had_not_converged_is_doubted():
    fit_first(VALUES[:10])
    with h5py.File("first.h5", "r+") as file:
        file.attrs.modify("converged", 0)
    save(VALUES[10:])
    assert "priors_from had not converged" in summary(f"fit {LATER}", status=3)["doubt"]


def test_a_fit_that_leaves_the_earlier_draws_behind_says_so():
    fit_first(VALUES[:10])
    save(VALUES[10:] + 3)
    result = summary(f"fit {LATER}", status=3)
    assert "of the posterior lies beyond the draws of priors_from" in result["doubt"]


@pytest.mark.slow
def test_a_posterior_that_no_mixture_follows_is_reported():
    fit_shape(SHAPES["ring"][0])
    angle = np.random.default_rng(5).uniform(0, 100, 4000)
    replace_draws(np.column_stack([np.cos(angle), np.sin(angle)]) * angle[:, None] / 50)
    save_experiments([(A, 0.5)])
    done = nestor(f"fit {LATER}", status=3)
    assert "does not follow them closely; more draws" in done.stderr
    assert "does not follow them closely; fit the two sets of data together" in done.stdout


EPISODES = "{model: m.c, priors_from: first.h5, actions: {k: [%s, %s]}, time: {horizon: 1}}"


@pytest.mark.slow
def test_the_limit_of_unknowns_carries_over_with_its_modes():
    fit_first(VALUES[:10])
    names = [f"w[{i}]" for i in range(256)]
    random = np.random.default_rng(6)
    sign = np.where(random.random((2000, 1)) < 0.3, 1, -1)
    draws = sign + 0.5 * random.normal(size=(2000, 256))
    draws[:, 255] = draws[:, 3] - draws[:, 7] + 1e-3 * random.normal(size=2000)
    replace_draws(draws, names)
    write(
        "m.c",
        """
        #include <nestor/model.h>
        PARAMS(w[256]);
        ACTION(k);
        OBSERVATION(v);
        OBSERVE { sample(y->v, normal(p->w[0], 1)); }
        """,
    )
    write("e.yaml", EPISODES % (0, 1))
    assert "priors_from" not in nestor("simulate e.yaml --set simulate.episodes=1000").stderr
    episodes = table("e.simulate.csv")
    w = np.array([episodes[name] for name in names])
    level = w[:255].mean(axis=0)
    assert np.mean(np.abs(np.abs(level) - 1) < 0.15) > 0.99
    assert_close(np.mean(level > 0), 0.3, 0.07)
    assert_close(stats.iqr(w[255] - w[3] + w[7], scale="normal"), 1e-3, relative=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_design_knows_that_a_ridge_has_been_measured(device):
    """Measuring b - a^2 a third time gains half the log of 3/2, as its prior hardly matters."""
    fit_shape(SHAPES["ridge"][0])
    write("e.yaml", EPISODES % (RIDGE, RIDGE))
    sizes = "--set evaluate.contrasts=32 --set evaluate.samples=64 --set evaluate.particles=64"
    episodes, cap = (2048, 0.02) if device == "cpu" else (128, 0.08)
    run = f"e.yaml --device {device} {sizes} --set evaluate.episodes={episodes}"
    result = summary(
        f"evaluate {run} --set evaluate.baselines=random", env=ONE_GPU | {"CUDA_VISIBLE_DEVICES": 0}
    )
    figures = result["baselines"]["random"]
    assert_mean(figures, 0.5 * np.log(1.5), max_stderr=cap, slack=0.03)
    assert_estimate(figures["spce"], figures["spce_stderr"], 0.2, max_stderr=cap, slack=0.04)
    if device == "cpu":
        refuses("exact needs normal", f"train e.yaml {TINY} --set train.method=exact")
