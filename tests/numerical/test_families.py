"""Cauchy, Weibull, von Mises and beta-binomial distributions in models, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats

from harness import assert_close, assert_estimate, dataset, nestor, summary, write
from harness.fitting import fit, midpoints, write_problem
from harness.posterior import estimates


@pytest.mark.parametrize("method", ["smc2", "nuts"])
def test_they_serve_as_priors_and_as_observations(method):
    data = {
        "shift": [0.3, 9, 1.1, 0.8],
        "life": [1.2, 0.4, 2.9, 1.7],
        "heading": [5.9, 0.2, 6.1, -0.5],
        "cured": [3, 0, 7, 2],
    }
    write_problem(
        "PARAMS(centre, shape, bearing, alpha);\nOBSERVATION(shift, life, heading, cured);\n"
        "OBSERVE {\n    sample(y->shift, cauchy(p->centre, 0.5));\n"
        "    sample(y->life, weibull(p->shape, 2));\n"
        "    sample(y->heading, von_mises(p->bearing, 4));\n"
        "    sample(y->cured, beta_binomial(10, p->alpha, 3));\n}",
        {
            "centre": "cauchy(0, 2)",
            "shape": "weibull(2, 3)",
            "bearing": "von_mises(1, 0.5)",
            "alpha": "weibull(1.5, 2)",
        },
        data,
    )
    marginals = {
        "centre": ((-30, 30), stats.cauchy(0, 2), lambda x, y: stats.cauchy.logpdf(y, x, 0.5)),
        "shape": (
            (0, 12),
            stats.weibull_min(2, scale=3),
            lambda x, y: stats.weibull_min.logpdf(y, x, scale=2),
        ),
        "bearing": (
            (1 - np.pi, 1 + np.pi),
            stats.vonmises(0.5, 1),
            lambda x, y: stats.vonmises.logpdf(y - x, 4),
        ),
        "alpha": (
            (0, 20),
            stats.weibull_min(1.5, scale=2),
            lambda x, y: stats.betabinom.logpmf(y, 10, x, 3),
        ),
    }
    result, log_evidence = fit(f"--set fit.method={method}"), 0
    for (name, (ends, prior, log_density)), y in zip(marginals.items(), data.values(), strict=True):
        x, log_cell = midpoints(*ends, 6000)
        log_weight = prior.logpdf(x) + log_density(x, np.c_[y]).sum(axis=0) + log_cell
        log_evidence += special.logsumexp(log_weight)
        weight = special.softmax(log_weight)
        sd = np.sqrt((x - x @ weight) ** 2 @ weight)
        assert_close(estimates(result, [name]), x @ weight, 4 * sd / np.sqrt(1000))
    assert result["gradients"] == "automatic"
    assert_estimate(result["log_evidence"], result["stderr"], log_evidence, max_stderr=0.03)


def test_a_vectorised_filter_draws_from_them():
    write(
        "m.c",
        """
        #include <nestor/model.h>
        STATE(shift, life, heading, cured);
        OBSERVATION(v);
        TRANSITION {
            sample(next->shift, cauchy(1, 2));
            sample(next->life, weibull(0.7, 3));
            sample(next->heading, von_mises(0.5, 2));
            sample(next->cured, beta_binomial(20, 2, 5));
        }
        OBSERVE { sample(y->v, normal(0, 1)); }
        """,
    )
    write("m.csv", "time,v\n0,0\n1,0\n")
    write("m.yaml", "{model: m.c, data: m.csv, filter: {particles: 100000, replicates: 1}}")
    assert summary("check m.yaml")["vectorised"] is True
    nestor("filter m.yaml -o m.h5")
    turns = stats.vonmises(2, 0.5)
    bounded = [stats.weibull_min(0.7, scale=3), turns, stats.betabinom(20, 2, 5)]
    sd = np.array([each.std() for each in bounded])
    mean = [bounded[0].mean(), 0.5, bounded[2].mean()]
    assert_close(dataset("m.h5", "states/mean")[1, 1:], mean, 4 * sd / np.sqrt(100000))
    assert_close(dataset("m.h5", "states/sd")[1, 1:], sd, relative=0.03)
