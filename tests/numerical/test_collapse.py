"""`filter` and `smooth` notice a collapse, and pass runs that only look like one."""

import re

import numpy as np
import pytest
from scipy import stats

from harness import assert_same_result, attribute, edit, nestor, summary, write
from harness.state_space import assert_log_likelihood, keep_rows

DAYS = 210

# The days' effects move by `creep`, which may be 0. The last three fields have few values by right.
WEEK = """
    #include <nestor/model.h>
    PARAMS(creep, dof);
    STATE(level, day[7], coin, clock, stock);
    OBSERVATION(v);
    INITIAL {
        sample(x->level, normal(0, 1));
        for (int i = 0; i < 7; i++)
            sample(x->day[i], normal(0, 1));
        x->coin = 0;
        x->clock = 0.1;
        sample(x->stock, uniform(1, 2));
    }
    TRANSITION {
        sample(next->level, normal(x->level, 0.1));
        for (int i = 0; i < 7; i++)
            next->day[i] = x->day[i] + p->creep * draw(normal(0, 1));
        sample(next->coin, bernoulli(0.01));
        next->clock = 1.01 * x->clock;
        next->stock = fmax(x->stock - 0.3, 0.37);
    }
    OBSERVE { sample(y->v, student_t(p->dof, x->level + x->day[(int)t % 7], 1)); }
"""


@pytest.fixture
def week():
    """Writes week.yaml, and returns its data."""
    random = np.random.default_rng(1)
    level = np.cumsum(random.normal(0, 0.1, DAYS))
    data = np.round(level + np.resize(random.normal(0, 1, 7), DAYS) + random.normal(0, 1, DAYS), 3)
    write("week.c", WEEK)
    write("week.csv", "time,v\n" + "".join(f"{day},{v}\n" for day, v in enumerate(data)))
    write("week.yaml", "{model: week.c, data: week.csv, parameters: {creep: 0, dof: 1e6}}")
    return data


def week_log_likelihood(data, creep):
    """Of the model with normal noise, from the data's joint normal distribution."""
    day = np.arange(len(data))
    shared = np.minimum.outer(day, day)
    same_weekday = np.equal.outer(day % 7, day % 7)
    covariance = 1 + 0.01 * shared + same_weekday * (1 + creep**2 * shared) + np.eye(len(data))
    return stats.multivariate_normal(cov=covariance).logpdf(data)


@pytest.mark.parametrize(
    "run",
    [
        "filter week.yaml --set parameters.dof=4 --set filter.particles=4000",
        "filter week.yaml --set parameters.creep=1e-6 --set filter.particles=4000",
        "filter week.yaml --set filter.replicates=1",
        "filter week.yaml --set filter.replicates=2 --set 'filter.quantiles=[]'",
        pytest.param("filter week.yaml --set filter.particles=65536", marks=pytest.mark.slow),
        pytest.param("smooth week.yaml --set smooth.particles=2000", marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("week")
def test_constants_in_the_state_collapse_whatever_the_ess(run):
    result = summary(f"{run} -o out.h5", status=3)
    assert result["least_ess"] > 20
    assert result["converged"] is False
    assert re.search(r"collapsed.*'day\[\d\]'.*Raise \w+\.particles", result["doubt"])
    assert attribute("out.h5", "/", "converged") == 0


@pytest.mark.parametrize(
    "sizes",
    ["particles: 4000", "particles: 32768, replicates: 1", "particles: 4000, replicates: 2"],
)
def test_counts_clocks_and_bounds_are_no_collapse(week, sizes):
    keep_rows("week.csv", 35)
    result = summary(f"filter week.yaml --set parameters.creep=0.3 --set 'filter={{{sizes}}}'")
    assert result["converged"] is True
    assert "state_warning" not in result
    exact = week_log_likelihood(week[:35], 0.3)
    assert_log_likelihood(result, exact, max_stderr=0.4)


@pytest.mark.usefixtures("week")
def test_pilots_have_the_same_bits_on_any_ranks():
    run = "filter week.yaml --set 'filter={particles: 2048, replicates: 1}' --set islands.size=256"
    nestor(f"{run} -o one.h5", status=3)
    nestor(f"{run} -o three.h5", status=3, ranks=3)
    assert_same_result("one.h5", "three.h5")


BOOTSTRAP = "filter nile.yaml --set filter.method=bootstrap"


def test_a_passing_disagreement_is_only_a_warning():
    edit("nile.csv", "1900,840", "1900,2200")
    result = summary(f"{BOOTSTRAP} --set filter.particles=2000")
    assert "'level' at t = 1900" in result["state_warning"]


def test_a_likelihood_that_rests_on_one_particle_is_flagged():
    edit("nile.csv", "1970,740", "1970,9000")
    assert "log likelihood has an sd of" in summary(BOOTSTRAP, status=3)["doubt"]


def test_the_ancestors_of_a_few_particles_are_no_smoother():
    run = "smooth nile.yaml --set 'smooth={method: genealogy, particles: 64}'"
    assert "first about 'level' at t = 1871" in summary(run, status=3)["doubt"]
