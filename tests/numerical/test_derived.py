"""DERIVED quantities in fits and as a design's targets, against closed forms and quadrature."""

import re

import numpy as np
import pytest
from scipy import stats

from harness import (
    NETWORK,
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
from harness.policies import assert_mean, baseline, gap
from harness.stand_in import ONE_GPU

PLACES = np.array([-1, 0, 0.5, 1, 2])
HEIGHTS = np.array([0.3, 1.1, 1.2, 2.4, 2.9])


def write_drug():
    """Linear and Gaussian in the logarithms of its unknowns."""
    write(
        "drug.c",
        """
        #include <nestor/model.h>
        PARAMS(clearance, volume, bias);
        ACTION(place);
        OBSERVATION(height);
        DERIVED(half_life, line[2]);
        OBSERVE {
            double mean = log(p->clearance) + log(p->volume) * u->place + p->bias;
            sample(y->height, normal(mean, 0.5));
        }
        DERIVE {
            d->half_life = log(2) * p->volume / p->clearance;
            for (int i = 0; i < 2; i++)
                d->line[i] = log(p->clearance) + log(p->volume) * (i + 1) + p->bias;
        }
        """,
    )
    rows = "".join(f"{t},{x},{y}\n" for t, (x, y) in enumerate(zip(PLACES, HEIGHTS, strict=True)))
    write("drug.csv", "t,place,height\n" + rows)
    priors = "clearance: 'lognormal(0, 1)', volume: 'lognormal(0, 1)'"
    write(
        "fit.yaml", f"model: drug.c\ndata: drug.csv\npriors: {{{priors}}}\nparameters: {{bias: 0}}"
    )
    write(
        "drug.yaml",
        f"""
        model: drug.c
        priors: {{{priors}, bias: 'normal(0, 0.5)'}}
        actions: {{place: [-2, -2]}}
        time: {{horizon: 4}}
        """,
    )


def regression(prior_precision):
    design = np.column_stack([np.ones(5), PLACES]) / 0.5
    covariance = np.linalg.inv(design.T @ design + prior_precision * np.eye(2))
    return covariance @ design.T @ HEIGHTS / 0.5, covariance


def normal_of(weights, mean, covariance):
    return np.dot(weights, mean), np.sqrt(weights @ covariance @ weights)


@pytest.mark.parametrize("method", ["smc2", "nuts"])
def test_a_posterior_reports_derived_quantities_with_intervals(method):
    write_drug()
    found = summary(f"fit fit.yaml --set fit.method={method}")["parameters"]
    assert list(found) == ["clearance", "volume", "half_life", "line[0]", "line[1]"]
    mean, sd = normal_of(np.array([-1, 1]), *regression(1))
    exact = {
        "half_life": stats.lognorm(sd, scale=np.log(2) * np.exp(mean)),
        "line[1]": stats.norm(*normal_of(np.array([1, 2]), *regression(1))),
    }
    for name, distribution in exact.items():
        item = found[name]
        assert item["ess"] > 500
        assert_close(item["estimate"], distribution.mean(), 4 * item["sd"] / np.sqrt(item["ess"]))
        tails = distribution.cdf([item["low"], item["high"]])
        assert_close(tails, [0.025, 0.975], 4 * np.sqrt(0.025 / item["ess"]))
    draws = {name: dataset("fit.fit.h5", f"posterior/{name}") for name in ["clearance", "volume"]}
    half_life = np.log(2) * draws["volume"] / draws["clearance"]
    assert_close(dataset("fit.fit.h5", "posterior/half_life").ravel(), half_life.ravel(), 1e-12)
    assert dataset("fit.fit.h5", "posterior/line").shape == (*half_life.shape, 2)
    write("new.csv", "t,place,height\n9,1,2\n")
    again = (
        "fit fit.yaml --set data=new.csv --set priors=null --set priors_from=fit.fit.h5 -o new.h5"
    )
    assert "half_life" in summary(again)["parameters"]


def test_a_maximiser_reports_them_by_the_delta_method():
    write_drug()
    found = summary("fit fit.yaml --set fit.method=direct")["parameters"]
    mean, sd = normal_of(np.array([-1, 1]), *regression(0))
    half_life = np.log(2) * np.exp(mean)
    line, line_sd = normal_of(np.array([1, 2]), *regression(0))
    assert_close(
        [found[name]["estimate"] for name in ["half_life", "line[1]"]], [half_life, line], 1e-5
    )
    assert_close(
        [found[name]["sd"] for name in ["half_life", "line[1]"]], [half_life * sd, line_sd], 1e-3
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "DERIVE {",
            "NESTOR_INLINE void f(struct nestor_DERIVED *d, struct nestor_PARAMS *p) {",
            "add a DERIVE",
        ),
        ("half_life, line", "half_life, unset, line", "drug.c:10: d->unset is not a number"),
        ("half_life, line", "volume, half_life, line", "drug.c:5: 'volume' is also declared"),
        ("log(2) *", "draw(normal(0, 1)) *", "drug.c:11: .*DERIVE"),
    ],
)
def test_a_mistake_in_derive_is_refused(old, new, message):
    write_drug()
    edit("drug.c", old, new)
    refuses(message, "fit fit.yaml")


def test_an_index_out_of_range_in_derive_is_caught():
    write_drug()
    edit("drug.c", "d->line[i] =", "d->line[i + (p->volume > 1)] =")
    fails("^drug.c:13: DERIVE used the index 2", "fit fit.yaml")


def information(targets, places):
    """About combinations of log clearance, log volume and the bias."""
    prior = np.diag([1, 1, 0.25])
    design = np.array([[1, place, 1] for place in places]) / 0.5
    posterior = np.linalg.inv(np.linalg.inv(prior) + design.T @ design)
    targets = np.array(targets)
    before, after = (np.linalg.det(targets @ each @ targets.T) for each in [prior, posterior])
    return np.log(before / after) / 2


@pytest.mark.parametrize(
    ("names", "targets"),
    [
        ("half_life", [[-1, 1, 0]]),
        ("[half_life, bias]", [[-1, 1, 0], [0, 0, 1]]),
        ("line", [[1, 1, 1], [1, 2, 1]]),
    ],
)
def test_bounds_hold_for_derived_targets(names, targets):
    write_drug()
    run = f"drug.yaml --set 'train.targets={names}' --set evaluate.episodes=512"
    figures = baseline("random", f"{run} --set evaluate.samples=1024 --set evaluate.contrasts=1024")
    assert_mean(figures, information(targets, [-2] * 4), max_stderr=0.04)
    assert gap(figures) < 0.02
    assert_close([figures["spce"], figures["snmc"]], [figures["mean"]] * 2, 0.2)


def test_bounds_hold_where_the_jacobian_varies_and_some_particles_have_no_solution():
    write(
        "box.c",
        """
        #include <nestor/model.h>
        PARAMS(a, b);
        ACTION(gain);
        OBSERVATION(seen);
        DERIVED(size);
        OBSERVE { sample(y->seen, normal(u->gain * (p->a + p->b), 0.15)); }
        DERIVE { d->size = p->a * p->a * (0.2 + p->b * p->b) - 0.1; }
        """,
    )
    write(
        "box.yaml",
        """
        model: box.c
        priors: {a: 'uniform(0, 1)', b: 'uniform(0, 1)'}
        actions: {gain: [1, 1]}
        time: {horizon: 1}
        train: {targets: size}
        evaluate: {episodes: 4096, samples: 256, contrasts: 0}
        """,
    )
    a, b = (axis.ravel() for axis in np.meshgrid(*[(np.arange(600) + 0.5) / 600] * 2))
    sums = (a + b)[np.argsort(a * a * (0.2 + b * b))].reshape(300, -1)
    seen = np.linspace(-0.8, 2.8, 145)
    given = np.array([stats.norm.pdf(seen[:, None], row, 0.15).mean(1) for row in sums])
    exact = np.mean(given * np.log(given / given.mean(0) + 1e-300), 0).sum() * (seen[1] - seen[0])
    assert_mean(baseline("random", "box.yaml"), exact, max_stderr=0.012)


# The best place for all of the unknowns is 4, and for the half-life it is -1.5.
def test_a_derived_target_changes_the_design():
    write_drug()
    run = "drug.yaml --set 'actions.place=[-1.5, 4]' --set time.horizon=1"
    result = summary(
        f"train {run} --set 'train={{targets: half_life, iterations: 60, trajectories: 64}}'"
        " --set 'evaluate={episodes: 512, samples: 256, contrasts: 0}'",
        NETWORK,
    )
    assert_mean(result["policy"], information([[-1, 1, 0]], [-1.5]), max_stderr=0.04, slack=0.03)
    nestor(f"simulate {run} --policy drug.train.h5 --set simulate.episodes=20")
    assert np.nanmean(table("drug.simulate.csv")["place"]) < -1


@pytest.mark.parametrize(
    ("derived", "settings", "message"),
    [
        ("p->bias * p->bias", "targets: half_life", "strictly monotonic"),
        ("p->volume > 1", "targets: half_life", "strictly monotonic"),
        ("2 * p->volume", "targets: [half_life, volume]", "not fixed by the other targets"),
        ("log(p->bias)", "targets: half_life", "not finite"),
        ("p->volume", "targets: half_lif", "did you mean 'half_life'"),
        ("p->volume", "targets: half_life, method: exact", "cannot have a derived target"),
    ],
)
def test_a_target_that_cannot_be_solved_for_is_refused(derived, settings, message):
    write_drug()
    edit("drug.c", "log(2) * p->volume / p->clearance", derived)
    refuses(message, f"train drug.yaml --set 'train={{{settings}}}'")


@pytest.mark.slow
def test_a_gpu_solves_for_derived_targets_as_the_cpu_does():
    write_drug()
    edit("drug.yaml", "time:", "train: {targets: half_life}\ntime:")
    report = nestor("doctor drug.yaml", env=ONE_GPU | {"CUDA_VISIBLE_DEVICES": 0}).stdout
    assert re.search(r"^drug .* yes$", report, re.MULTILINE)
