"""`priors_from` is used or refused, and never counts a value twice."""

import h5py
import numpy as np
import pytest

from harness import assert_close, nestor, refuses, summary, write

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
