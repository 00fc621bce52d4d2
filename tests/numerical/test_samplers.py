"""The SMC samplers and NUTS on posteriors that are hard to move in, against quadrature."""

import json
import re

import numpy as np
import pytest
from scipy import special, stats

from harness import (
    assert_close,
    assert_estimate,
    assert_same_result,
    dataset,
    nestor,
    refuses,
    stop_early,
    summary,
    write,
)
from harness.fitting import assert_posterior, fit, midpoints, write_problem
from harness.posterior import estimates, regression_posterior


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def write_groups(noise=0.25):
    """Sharp readings tie each z to tau along a curve. Returns tau's nodes and log weights."""
    y = np.random.default_rng(3).normal(size=28).round(3)
    write_problem(
        "PARAMS(mu, tau, z[28]);\nOBSERVATION(y);\n"
        f"OBSERVE {{ sample(y->y, normal(p->mu + p->tau * p->z[(int)t], {noise})); }}",
        {"mu": "normal(0, 2)", "tau": "half_normal(2)", "z": "normal(0, 1)"},
        {"time": range(28), "y": y},
    )
    tau, log_cell = midpoints(0, 4, 400)
    likelihood = [
        stats.multivariate_normal.logpdf(y, cov=4 + (value**2 + noise**2) * np.eye(28))
        for value in tau
    ]
    return tau, likelihood + stats.halfnorm.logpdf(tau, scale=2) + log_cell


@pytest.mark.parametrize("method", ["smc2", "ibis", "tempered", "nuts"])
def test_a_hierarchical_model_has_its_whole_tail(method):
    tau, log_weight = write_groups()
    result = fit(f"--set fit.method={method}")
    assert result["gradients"] == "automatic"
    assert_posterior(result, ["tau"], tau, log_weight, 0.03)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["smc2", "nuts"])
def test_the_evidence_varies_between_seeds_as_its_standard_error_says(method):
    log_evidence = special.logsumexp(write_groups()[1])
    results = [fit(f"--set fit.method={method} --seed {seed}") for seed in range(30)]
    z = np.array([(own["log_evidence"] - log_evidence) / own["stderr"] for own in results])
    assert_close(z.mean(), 0, 4 / np.sqrt(30))
    assert_close(np.sqrt(np.mean(z**2)), 1, 4 / np.sqrt(60))


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "fit", ["smc2, particles: 600", "nuts, chains: 20, warmup: 60, iterations: 100"]
)
def test_gradient_moves_have_the_same_bits_on_any_ranks_and_after_a_stop(fit):
    write_groups()
    run = f"fit m.yaml --set 'fit={{method: {fit}, paths: 2}}'"
    nestor(f"{run} --threads 1 -o one.h5")
    for _ in range(5):
        stop_early(f"{run} --threads 2 -o two.h5")
    nestor(f"{run} --threads 2 -o two.h5", ranks=3)
    assert_same_result("one.h5", "two.h5")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["smc2", "nuts"])
def test_a_regression_with_120_coefficients(method):
    random = np.random.default_rng(5)
    design = random.normal(size=(150, 120)).round(3)
    values = (design @ random.normal(size=120) + random.normal(size=150)).round(3)
    write_problem(
        "PARAMS(w[120]);\nACTION(z[120]);\nOBSERVATION(v);\nOBSERVE {\n    double m = 0;\n"
        "    for (int i = 0; i < 120; i++) m += p->w[i] * u->z[i];\n"
        "    sample(y->v, normal(m, 1));\n}",
        {"w": "normal(0, 1)"},
        {f"z[{i}]": design[:, i] for i in range(120)} | {"v": values},
    )
    exact = regression_posterior(design, values, prior_sd=np.ones(120), noise_sd=1)
    names = [f"w[{i}]" for i in range(120)]
    result = fit(f"--set fit.method={method}")
    assert_close(estimates(result, names), exact.mean, 4.5 * exact.sd / np.sqrt(2000))
    assert_close(estimates(result, names, "sd"), exact.sd, relative=4.5 / np.sqrt(2 * 2000))
    assert_estimate(result["log_evidence"], result["stderr"], exact.log_evidence, max_stderr=0.08)


# Everything that recording must follow: sub-steps, a counter, an input, a branch on an unknown, a
# blank, and a factor that stands for a censored reading.
TANK = """PARAMS(rate, brim);
STATE(level, spilt);
COUNTERS(spilt);
INPUT(inflow);
OBSERVATION(seen, drops);
INITIAL { x->level = 1; }
TRANSITION {
    next->level += dt * (in->inflow - p->rate * x->level);
    if (next->level > p->brim) {
        next->spilt += next->level - p->brim;
        next->level = p->brim;
    }
}
OBSERVE {
    if (y->seen < 1.2)
        factor(log(0.5 * erfc((x->level - 1.2) / (0.3 * M_SQRT2))));
    else
        sample(y->seen, normal(x->level, 0.3));
    sample(y->drops, poisson(1 + 5 * %s));
}"""


def write_tank(spilt):
    inflow = [0, 2, 3, 3, 1, 0, 0, 2]
    seen = [1, 1.3, 2.4, 2.3, "", 1.6, 0, 1.25]
    drops = [1, 0, 3, 11, 4, 1, 2, ""]
    write(
        "in.csv",
        "time,inflow\n-1,0\n" + "".join(f"{i},{value}\n" for i, value in enumerate(inflow)),
    )
    write_problem(
        TANK % spilt,
        {"rate": "lognormal(-0.5, 0.5)", "brim": "uniform(1.5, 3.5)"},
        {"time": range(8), "seen": seen, "drops": drops},
        "inputs: {file: in.csv, interpolate: linear}\ntime: {start: -1, step: 0.25}\n",
    )
    (rates, rate_cell), (brims, brim_cell) = midpoints(0, 2, 300), midpoints(1.5, 3.5, 300)
    rate, brim = np.meshgrid(rates, brims)
    log_weight = stats.lognorm.logpdf(rate, 0.5, scale=np.exp(-0.5)) - np.log(2)
    level = np.ones_like(rate)
    for row in range(8):
        spill = 0
        for time in row - 1 + np.arange(4) / 4:
            level = level + (np.interp(time, range(8), inflow) - rate * level) / 4
            spill += np.maximum(level - brim, 0)
            level = np.minimum(level, brim)
        if seen[row] != "":
            reading = stats.norm(level, 0.3)
            log_weight += reading.logcdf(1.2) if seen[row] < 1.2 else reading.logpdf(seen[row])
        if drops[row] != "":
            log_weight += stats.poisson.logpmf(drops[row], 1 + 5 * spill)
    return (rate, brim), log_weight + rate_cell + brim_cell


@pytest.mark.parametrize("method", ["smc2", "nuts"])
@pytest.mark.parametrize(
    ("spilt", "gradients"),
    [
        pytest.param("x->spilt", "automatic", marks=pytest.mark.sanitized),
        pytest.param("(x->spilt + 1e-30 * (int)p->brim)", "differences", marks=pytest.mark.slow),
    ],
)
def test_a_model_with_branches_is_differentiated_or_differenced(spilt, gradients, method):
    nodes, log_weight = write_tank(spilt)
    result = fit(f"--set fit.method={method} --set fit.iterations=800")
    assert result["gradients"] == gradients
    assert_posterior(result, ["rate", "brim"], nodes, log_weight, 0.015)


@pytest.mark.parametrize(
    "guarded",
    [
        "isnan(v) ? 0 : v",
        pytest.param("v >= 0 ? v : 0", marks=pytest.mark.slow),
        pytest.param("isinf(1 / fmax(v, 0)) ? 0 : v", marks=pytest.mark.slow),
    ],
)
def test_a_model_may_test_for_a_nan(guarded):
    """The posterior lies where 2% of the prior does, and some roots there are not real."""
    values = np.array([0.03, -0.05, 0.5, 0.72, 0.88])
    write_problem(
        "PARAMS(c);\nOBSERVATION(r);\nOBSERVE {\n    double v = sqrt(p->c - 1.25 + t / 4 - 0.01);\n"
        f"    sample(y->r, normal({guarded}, 0.1));\n}}",
        {"c": "uniform(0, 50)"},
        {"time": range(5), "r": values},
    )
    c, log_cell = midpoints(0, 3, 30000)
    mean = np.sqrt(np.maximum(c - 1.26 + np.c_[range(5)] / 4, 0))
    log_weight = stats.norm.logpdf(np.c_[values], mean, 0.1).sum(axis=0) + log_cell - np.log(50)
    result = fit()
    assert result["gradients"] == "automatic"
    assert_posterior(result, ["c"], c, log_weight, 0.03)


@pytest.mark.slow
def test_nuts_reports_the_divergences_of_a_funnel():
    write_problem(
        "PARAMS(log_tau, z[8]);\nOBSERVATION(y);\nOBSERVE {\n"
        "    double z = p->z[(int)t], tau = exp(p->log_tau);\n"
        "    factor(-0.5 * z * z / (tau * tau) - p->log_tau);\n"
        "    sample(y->y, normal(z, 3));\n}",
        {"log_tau": "normal(0, 3)", "z": "normal(0, 100)"},
        {"time": range(8), "y": [1, -2, 0.5, 3, -1, 0, 2, -0.5]},
    )
    result = fit("--set fit.method=nuts", status=3)
    assert result["divergences"] > 0
    assert re.search("diverged|disagree", result["doubt"])


@pytest.mark.parametrize(
    "scale", ["p->tau", pytest.param("pow(p->tau, -0.5)", marks=pytest.mark.slow)]
)
def test_the_neck_of_a_centred_funnel_keeps_its_weight(scale):
    y = np.array([2.1, 0.4, 1.6, 2.9, 0.8, 1.2, 2.4, 1.0])
    write_problem(
        "PARAMS(mu, tau, theta[8]);\nOBSERVATION(y);\nOBSERVE {\n"
        f"    double theta = p->theta[(int)t], sd = {scale}, z = (theta - p->mu) / sd;\n"
        "    factor(-0.5 * z * z + log(10 / sd) + 0.5 * theta * theta / 100);\n"
        "    sample(y->y, normal(theta, 1));\n}",
        {"mu": "normal(0, 3)", "tau": "lognormal(0, 2)", "theta": "normal(0, 10)"},
        {"time": range(8), "y": y},
    )
    log_tau, log_cell = midpoints(-12, 12, 600)
    power = 1 if scale == "p->tau" else -0.5
    log_weight = stats.norm.logpdf(log_tau, 0, 2) + log_cell
    for i, variance in enumerate(1 + np.exp(2 * power * log_tau)):
        log_weight[i] += stats.multivariate_normal.logpdf(y, cov=9 + variance * np.eye(8))
    result = fit()
    share = special.softmax(log_weight)[power * log_tau < -2].sum()
    found = np.mean(power * np.log(dataset("m.fit.h5", "posterior/tau")) < -2)
    assert_close(found, share, 4 * np.sqrt(share / 2000))
    log_evidence = special.logsumexp(log_weight)
    assert_estimate(result["log_evidence"], result["stderr"], log_evidence, max_stderr=0.03)


def test_chains_go_on_until_they_agree_and_resume_exactly():
    write_problem(
        "PARAMS(w[12]);\nOBSERVATION(y);\nOBSERVE { sample(y->y, normal(p->w[(int)t], 1)); }",
        {"w": "normal(0, 1)"},
        {"time": range(12), "y": np.arange(12) / 6},
    )
    run = "fit m.yaml --set 'fit={method: pmmh, chains: 2, paths: 0}'"
    whole = nestor(f"{run} -o whole.h5 --json")
    assert "so they go on to 6000 iterations" in whole.stderr
    result = json.loads(whole.stdout)
    assert result["converged"] is True
    assert result["draws"] in (12000, 24000, 48000, 96000)
    stop_early(f"{run} -o parts.h5")
    nestor(f"{run} -o parts.h5")
    assert_same_result("whole.h5", "parts.h5")
    assert summary(f"{run} --set fit.iterations=3000 -o short.h5", status=3)["draws"] == 6000


def test_nuts_is_refused_where_there_is_no_gradient():
    refuses("nuts needs a likelihood with no noise.*use smc2", "fit sir.yaml --set fit.method=nuts")
    write_groups()
    refuses("'tau' is a count", "fit m.yaml --set fit.method=nuts --set 'priors.tau=poisson(2)'")


@pytest.mark.slow
def test_a_corner_in_which_the_filter_is_noisy_keeps_its_weight():
    random = np.random.default_rng(2)
    v = (np.cumsum(random.normal(size=30)) + 0.3 * random.normal(size=30)).round(3)
    write_problem(
        "PARAMS(noise, drift);\nSTATE(level);\nOBSERVATION(v);\n"
        "INITIAL { sample(x->level, normal(0, 1)); }\n"
        "TRANSITION { sample(next->level, normal(x->level, p->drift)); }\n"
        "OBSERVE { sample(y->v, normal(x->level, p->noise)); }",
        {"noise": "lognormal(-1, 1)", "drift": "lognormal(0, 1)"},
        {"time": range(30), "v": v},
    )
    (noises, noise_cell), (drifts, drift_cell) = midpoints(-6, 2, 400), midpoints(-3, 2, 200)
    log_noise, log_drift = np.meshgrid(noises, drifts)
    log_weight = stats.norm.logpdf(log_noise, -1) + stats.norm.logpdf(log_drift)
    mean, variance = 0, 1
    for value in v:
        total = variance + np.exp(2 * log_noise)
        log_weight += stats.norm.logpdf(value, mean, np.sqrt(total))
        mean += variance / total * (value - mean)
        variance = variance * (1 - variance / total) + np.exp(2 * log_drift)
    share = special.softmax(log_weight)[log_noise < -2.3].sum()

    done = nestor("fit m.yaml --set 'fit={filter: bootstrap, particles: 2000, paths: 0}' --json")
    assert re.search("too noisy .* so the fit goes on with", done.stderr)
    draws = dataset("m.fit.h5", "posterior/noise")
    assert_close(np.mean(draws < np.exp(-2.3)), share, 4 * np.sqrt(share / 500))
    result = json.loads(done.stdout)
    log_evidence = special.logsumexp(log_weight) + noise_cell + drift_cell
    assert_estimate(result["log_evidence"], result["stderr"], log_evidence, max_stderr=0.04)


def predators(theta, rows):
    """The logarithms of both populations, for theta[8][draws], by the model's own steps."""
    growth, attack, death, gain, prey, hunters = np.exp(theta[:6])
    prey, hunters = np.log(prey), np.log(hunters)
    path = []
    for _ in range(rows):
        path.append([prey, hunters])
        for _ in range(4):
            prey = prey + (growth - attack * np.exp(hunters)) / 4
            hunters = hunters + (gain * np.exp(prey) - death) / 4
    return np.array(path)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["smc2", "tempered"])
def test_an_oscillation_with_many_false_modes_has_its_evidence(method):
    random = np.random.default_rng(8)
    centre = np.log([0.55, 0.028, 0.8, 0.024, 34, 6, 0.25, 0.25])
    logs = (predators(centre, 21) + 0.25 * random.normal(size=(21, 2))).round(3)
    names = ["growth", "attack", "death", "gain", "prey0", "hunters0", "prey_sd", "hunters_sd"]
    prior = np.array([[0, -3, 0, -3, 2.3, 2.3, -1, -1], [1, 1.5, 1, 1.5, 1, 1, 1, 1]])
    write_problem(
        f"PARAMS({', '.join(names)});\nSTATE(prey, hunters);\nOBSERVATION(a, b);\n"
        "INITIAL { x->prey = log(p->prey0); x->hunters = log(p->hunters0); }\n"
        "TRANSITION {\n    next->prey += (p->growth - p->attack * exp(x->hunters)) / 4;\n"
        "    next->hunters += (p->gain * exp(next->prey) - p->death) / 4;\n}\n"
        "OBSERVE {\n    sample(y->a, normal(x->prey, p->prey_sd));\n"
        "    sample(y->b, normal(x->hunters, p->hunters_sd));\n}",
        {name: f"lognormal({m}, {sd})" for name, m, sd in zip(names, *prior, strict=True)},
        {"time": range(21), "a": logs[:, 0], "b": logs[:, 1]},
        "time: {step: 0.25}\n",
    )
    # Importance sampling, adapted from around the values that made the data.
    covariance = 0.02**2 * np.eye(8)
    for count in [20000] * 8 + [200000]:
        proposal = stats.multivariate_t(centre, covariance, df=5, seed=random)
        theta = proposal.rvs(count).T
        with np.errstate(all="ignore"):
            terms = stats.norm.logpdf(logs[..., None], predators(theta, 21), np.exp(theta[6:]))
        log_weight = np.nan_to_num(terms.sum(axis=(0, 1)), nan=-np.inf) - proposal.logpdf(theta.T)
        log_weight += stats.norm.logpdf(theta.T, *prior).sum(axis=1) - np.log(count)
        weight = special.softmax(log_weight)
        centre = theta @ weight
        covariance = 0.3 * covariance + 0.7 * np.cov(theta, aweights=weight, ddof=0)
    assert 1 / np.sum(weight**2) > 20000
    assert_posterior(fit(f"--set fit.method={method}"), names, np.exp(theta), log_weight, 0.04)
