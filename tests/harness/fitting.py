"""Fits of a small model, m.c, and their comparison with quadrature."""

import json

import numpy as np
from scipy import special

from harness import assert_close, assert_estimate, summary, write
from harness.posterior import estimates


def write_problem(model, priors, columns, more=""):
    write("m.c", f"#include <nestor/model.h>\n{model}\n")
    rows = "".join(",".join(map(str, row)) + "\n" for row in zip(*columns.values(), strict=True))
    write("m.csv", ",".join(columns) + "\n" + rows)
    write("m.yaml", f"model: m.c\ndata: m.csv\npriors: {json.dumps(priors)}\n{more}")


def fit(options="", **keywords):
    return summary(f"fit m.yaml --force --set fit.paths=0 {options}", **keywords)


def assert_posterior(result, names, nodes, log_weight, max_stderr):
    """`nodes` has a row for each name, and exp(log_weight) sums to the evidence."""
    weight = special.softmax(np.ravel(log_weight))
    nodes = np.reshape(nodes, (len(names), -1))
    mean = nodes @ weight
    deviation = nodes - mean[:, None]
    sd = np.sqrt(deviation**2 @ weight)
    kurtosis = deviation**4 @ weight / sd**4
    assert result["converged"] is True
    assert np.all(estimates(result, names, "ess") > 500)
    assert_close(estimates(result, names), mean, 4 * sd / np.sqrt(1500))
    assert_close(estimates(result, names, "sd"), sd, 4 * sd * np.sqrt((kurtosis - 1) / 4 / 1500))
    log_evidence = special.logsumexp(log_weight)
    assert_estimate(result["log_evidence"], result["stderr"], log_evidence, max_stderr=max_stderr)


def midpoints(low, high, count):
    return low + (np.arange(count) + 0.5) * (high - low) / count, np.log((high - low) / count)
