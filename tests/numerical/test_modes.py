"""Posteriors with several modes: each gets its weight, or the fit says that it has not."""

import json

import numpy as np
import pytest
from scipy import special, stats

from harness import assert_close, assert_estimate, assert_same_result, dataset, nestor, stop_early
from harness.fitting import assert_posterior, fit, midpoints, write_problem


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def write_modes():
    """Four narrow modes of unequal mass."""
    write_problem(
        "PARAMS(a, b);\nOBSERVATION(u, v);\nOBSERVE {\n"
        "    sample(y->u, normal(p->a * p->a, 0.05));\n"
        "    sample(y->v, normal(p->b * p->b, 0.05));\n}",
        {"a": "normal(0.5, 2)", "b": "normal(-1, 2)"},
        {"u": [4.02, 3.97], "v": [9.01, 8.98]},
    )
    value, log_cell = midpoints(-4, 4, 8000)
    return value, [
        stats.norm.logpdf(value, mean, 2)
        + stats.norm.logpdf(np.c_[readings], value**2, 0.05).sum(axis=0)
        + log_cell
        for mean, readings in [(0.5, [4.02, 3.97]), (-1, [9.01, 8.98])]
    ]


@pytest.mark.slow
def test_modes_get_their_weights_from_smc_and_are_noticed_by_nuts():
    value, log_weights = write_modes()
    result = fit()
    for name, log_weight in zip("ab", log_weights, strict=True):
        share = special.softmax(log_weight)[value > 0].sum()
        draws = dataset("m.fit.h5", f"posterior/{name}")
        assert_close(np.mean(draws > 0), share, 4 * np.sqrt(share * (1 - share) / 2000))
    log_evidence = special.logsumexp(log_weights, axis=1).sum()
    assert_estimate(result["log_evidence"], result["stderr"], log_evidence, max_stderr=0.01)

    done = nestor(
        "fit m.yaml --force --set fit.method=nuts --set 'parameters={a: 2, b: 3}' --json", status=3
    )
    assert "go on to 8000 iterations" in done.stderr
    assert "the chains disagree" in json.loads(done.stdout)["doubt"]


@pytest.mark.slow
def test_nuts_notices_a_mode_that_is_lower_than_the_other():
    write_problem(
        "PARAMS(a);\nOBSERVATION(y);\nOBSERVE { sample(y->y, normal(p->a * p->a, 0.2)); }",
        {"a": "normal(1, 1.2)"},
        {"y": [4]},
    )
    assert "the chains disagree" in fit("--set fit.method=nuts", status=3)["doubt"]


# The first half of the rows favours one mode by a factor that no particle of the other survives.
SORTED = (np.repeat([-3, 3], 8) + np.random.default_rng(1).normal(0, 0.05, 16)).round(3)


@pytest.mark.parametrize("method", ["smc2", "ibis"])
def test_sorted_rows_lose_no_mode(method):
    write_problem(
        "PARAMS(a, b);\nOBSERVATION(r);\nOBSERVE { sample(y->r, student_t(1, p->a, p->b)); }",
        {"a": "normal(0, 5)", "b": "lognormal(-2, 1)"},
        {"r": SORTED},
    )
    (a, log_width), (log_b, log_height) = midpoints(-15, 15, 6000), midpoints(-7, 4, 200)
    a, log_b = np.meshgrid(a, log_b)
    log_weight = stats.norm.logpdf(a, 0, 5) + stats.norm.logpdf(log_b, -2, 1)
    log_weight += sum(stats.cauchy.logpdf(r, a, np.exp(log_b)) for r in SORTED)
    result = fit(f"--set fit.method={method}")
    assert_posterior(result, ["a"], a, log_weight + log_width + log_height, 0.03)


def write_outliers(hidden_sd, **other_priors):
    """Half of the readings are outliers. Returns a's nodes and log weights."""
    priors = {"a": "normal(400, 20)"} | other_priors
    readings = (SORTED + 27 * np.sign(SORTED)).round(3)
    state = (
        f"STATE(error);\nINITIAL {{ sample(x->error, normal(0, {hidden_sd})); }}\n"
        f"TRANSITION {{ sample(next->error, normal(0, {hidden_sd})); }}\n"
    )
    write_problem(
        f"PARAMS({', '.join(priors)});\nOBSERVATION(r);\n{state if hidden_sd else ''}OBSERVE {{\n"
        f"    double z = (y->r - p->a + 400 - {'x->error' if hidden_sd else 0}) / 0.3;\n"
        "    double sum = exp(-0.5 * z * z) / 0.3 + exp(-2e-4 * y->r * y->r) / 50;\n"
        "    factor(log(0.5 * sum / sqrt(2 * M_PI)));\n}",
        priors,
        {"time": range(16), "r": readings},
    )
    a, log_cell = midpoints(300, 500, 20000)
    inlier = stats.norm.pdf(np.c_[readings], a - 400, np.hypot(0.3, hidden_sd))
    log_likelihood = np.log((inlier + stats.norm.pdf(np.c_[readings], 0, 50)) / 2).sum(axis=0)
    return a, stats.norm.logpdf(a, 400, 20) + log_likelihood + log_cell


def test_sorted_rows_lose_no_mode_under_a_particle_filter():
    a, log_weight = write_outliers(0.2)
    result = fit("--set fit.particles=2000")
    assert result["state_particles"] > 0
    assert_posterior(result, ["a"], a, log_weight, 0.05)


def test_sorted_rows_lose_no_mode_if_a_count_is_among_the_unknowns():
    a, log_weight = write_outliers(0, k="poisson(3)")
    assert_posterior(fit(), ["a"], a, log_weight, 0.05)


def test_a_frequency_that_only_the_later_rows_show_is_found_under_a_kalman_filter():
    time = np.arange(60)
    r = np.sin(np.where(time < 24, 0.5, 1.9) * time).round(3)
    write_problem(
        "PARAMS(w);\nSTATE(error);\nOBSERVATION(r);\n"
        "INITIAL { sample(x->error, normal(0, 0.3)); }\n"
        "TRANSITION { sample(next->error, normal(0, 0.3)); }\n"
        "OBSERVE { sample(y->r, normal(x->error + sin(p->w * t), 0.4)); }",
        {"w": "uniform(0.1, 3)"},
        {"time": time, "r": r},
    )
    w, log_cell = midpoints(0.1, 3, 20000)
    log_likelihood = stats.norm.logpdf(r, np.sin(np.outer(w, time)), 0.5).sum(axis=1)
    assert_posterior(fit(), ["w"], w, log_likelihood + log_cell - np.log(2.9), 0.05)


@pytest.mark.parametrize("centre", [300, 101325])
@pytest.mark.parametrize("reading", ["y->v", "in->w"])
def test_a_mode_far_in_the_tail_of_a_cauchy_prior_is_found(centre, reading):
    """The outliers' density is flat, so the likelihood has no slope where the prior has draws."""
    readings = centre + np.array([-0.5, 0.25, 1, 0, -0.15, 0.6, -1, 0.4])
    write_problem(
        "PARAMS(m);\nINPUT(w);\nOBSERVATION(v);\nOBSERVE {\n"
        f"    double z = {reading} - p->m;\n"
        "    double density = 0.95 * exp(-z * z / 2) / sqrt(2 * M_PI) + 5e-5;\n"
        f"    factor(log(density){'' if reading == 'y->v' else ' + y->v'});\n}}",
        {"m": "cauchy(0, 2.5)"},
        {
            "time": range(8),
            "w": readings * (reading == "in->w"),
            "v": readings * (reading == "y->v"),
        },
    )
    m, log_cell = midpoints(centre - 10, centre + 10, 20000)
    log_weight = np.log(0.95 * stats.norm.pdf(np.c_[readings], m) + 5e-5).sum(axis=0)
    log_weight += stats.cauchy.logpdf(m, 0, 2.5) + log_cell
    for seed in range(1, 7):
        assert_posterior(fit(f"--seed {seed} --force"), ["m"], m, log_weight, 0.1)


def test_a_far_mode_at_no_value_of_the_data_is_found():
    readings = np.array([10.01, 9.99, 10.0, 10.02, 9.98, 10.0])
    write_problem(
        "PARAMS(m);\nOBSERVATION(v);\nOBSERVE { sample(y->v, student_t(4, p->m / 1e4, 0.02)); }",
        {"m": "cauchy(0, 2.5)"},
        {"v": readings},
    )
    m, log_cell = midpoints(9e4, 11e4, 20000)
    log_weight = stats.t.logpdf(np.c_[readings], 4, m / 1e4, 0.02).sum(axis=0)
    log_weight += stats.cauchy.logpdf(m, 0, 2.5) + log_cell
    for seed in range(1, 4):
        assert_posterior(fit(f"--seed {seed} --force"), ["m"], m, log_weight, 0.1)


def write_tones(nuisances):
    """The early rows have one frequency, and the later ones another. Returns f's log weights."""
    random = np.random.default_rng(4)
    time = np.arange(240) / 4 + random.uniform(0, 0.2, 240).round(3)
    z = random.normal(size=(240, nuisances)).round(2)
    signal = np.sin(2 * np.pi * np.where(time < 22, 0.3, 1.4) * time)
    r = (signal + z.sum(axis=1) + random.normal(size=240)).round(3)
    write_problem(
        f"PARAMS(f, w[{nuisances}]);\nACTION(z[{nuisances}]);\nOBSERVATION(r);\n"
        "OBSERVE {\n    double mean = sin(2 * M_PI * p->f * t);\n"
        f"    for (int i = 0; i < {nuisances}; i++) mean += p->w[i] * u->z[i];\n"
        "    sample(y->r, normal(mean, 1));\n}",
        {"f": "uniform(0, 2)", "w": "normal(0, 3)"},
        {"time": time} | {f"z[{i}]": z[:, i] for i in range(nuisances)} | {"r": r},
    )
    f, log_cell = midpoints(0, 2, 20000)
    residuals = r - np.sin(2 * np.pi * np.outer(f, time))
    log_likelihood = stats.multivariate_normal.logpdf(residuals, cov=np.eye(240) + 9 * z @ z.T)
    return f, log_likelihood + log_cell - np.log(2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_peak_in_one_unknown_is_found_among_others(seed):
    f, log_weight = write_tones(8)
    assert_posterior(fit(f"--seed {seed}"), ["f"], f, log_weight, 0.25)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_all_24_labellings_of_a_mixture_count_in_the_evidence(seed):
    clusters = np.random.default_rng(6).normal([[-15], [-5], [5], [15]], 0.5, (4, 20)).round(3)
    write_problem(
        "PARAMS(m[4]);\nOBSERVATION(r);\nOBSERVE {\n    double sum = 0;\n"
        "    for (int k = 0; k < 4; k++) sum += exp(-2 * (y->r - p->m[k]) * (y->r - p->m[k]));\n"
        "    factor(log(sum / (4 * 0.5 * sqrt(2 * M_PI))));\n}",
        {"m": "normal(0, 15)"},
        {"r": clusters.ravel()},
    )
    each = stats.multivariate_normal.logpdf(clusters, cov=225 + 0.25 * np.eye(20))
    result = fit(f"--seed {seed}")
    log_evidence = each.sum() - 80 * np.log(4) + np.log(24)
    assert_estimate(result["log_evidence"], result["stderr"], log_evidence, max_stderr=0.15)


@pytest.mark.parametrize("method", ["nuts", "pmmh"])
def test_a_single_chain_is_told_of_the_other_mode(method):
    write_modes()
    result = fit(f"--set fit.method={method} --set fit.chains=1", status=3)
    assert "that the chains have missed" in result["doubt"]


def write_regimes(groups, wide_sd):
    """The mode at a > 0 is a needle, which has its mass only when the exponent is near 1."""
    r = np.random.default_rng(2).normal(0, 0.01, groups).round(4)
    write_problem(
        f"PARAMS(a, e[{groups}]);\nOBSERVATION(r);\n"
        f"OBSERVE {{ sample(y->r, normal(p->e[(int)t], p->a > 0 ? 0.01 : {wide_sd})); }}",
        {"a": "normal(0, 1)", "e": "normal(0, 1)"},
        {"time": range(groups), "r": r},
    )
    a, log_cell = midpoints(-8, 8, 1600)
    sd = np.hypot(1, np.where(a > 0, 0.01, wide_sd))
    return a, stats.norm.logpdf(np.c_[r], 0, sd).sum(axis=0) + stats.norm.logpdf(a) + log_cell


@pytest.mark.parametrize(
    ("method", "groups", "wide_sd"),
    [
        ("smc2", 4, 0.5),
        ("tempered", 10, 0.5),
        pytest.param("smc2", 40, 0.2, marks=pytest.mark.slow),
    ],
)
def test_a_mode_that_tempering_passes_by_gets_its_weight(method, groups, wide_sd):
    a, log_weight = write_regimes(groups, wide_sd)
    assert_posterior(fit(f"--set fit.method={method}"), ["a"], a, log_weight, 0.05)


def test_chains_that_all_start_in_one_mode_are_told_of_the_other():
    write_outliers(0.2)
    result = fit("--set fit.method=pmmh --set parameters.a=370", status=3)
    assert "that the chains have missed" in result["doubt"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_nuts_keeps_the_chains_of_a_wide_mode_beside_a_narrow_one(seed):
    write_regimes(4, 0.5)
    result = fit(f"--set fit.method=nuts --set fit.iterations=300 --seed {seed}", status=3)
    assert result["parameters"]["a"]["rhat"] > 1.05


@pytest.mark.sanitized
def test_a_restart_for_a_mode_has_the_same_bits_on_any_ranks_and_after_a_stop():
    write_regimes(4, 0.5)
    run = "fit m.yaml --set 'fit={method: tempered, particles: 600, paths: 2}'"
    assert "missed" in nestor(f"{run} -o one.h5").stderr
    for _ in range(100):
        if "missed" in stop_early(f"{run} -o two.h5").stderr:
            break
    stop_early(f"{run} -o two.h5")
    nestor(f"{run} --threads 2 -o two.h5", ranks=3)
    nestor(f"{run} -o three.h5", ranks=3)
    assert_same_result("one.h5", "two.h5")
    assert_same_result("one.h5", "three.h5")
