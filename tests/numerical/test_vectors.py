"""Categorical, multinomial, Dirichlet and multivariate normal distributions, against SciPy."""

import re

import numpy as np
import pytest
from scipy import special, stats

from harness import (
    assert_close,
    assert_estimate,
    dataset,
    edit,
    nestor,
    refuses,
    summary,
    table,
    write,
)
from harness.reference import kalman
from harness.stand_in import ONE_GPU
from harness.state_space import assert_log_likelihood

WEIGHTS, ALPHAS, MEAN = np.array([2, 0, 1, 5e-3]), np.array([0.4, 2, 7]), np.array([1, -2, 0.5])
COVARIANCE = np.array([[2, -0.9, 0.3], [-0.9, 1, 0.2], [0.3, 0.2, 0.5]])


def write_all_four():
    write(
        "four.c",
        """
        #include <nestor/model.h>
        PARAMS(weights[4], alphas[3], mean[3], covariance[3][3]);
        OBSERVATION(kind, counts[4], shares[3], point[3]);
        OBSERVE {
            sample(y->kind, categorical(4, p->weights));
            sample(y->counts, multinomial(600, p->weights));
            sample(y->shares, dirichlet(p->alphas));
            sample(y->point, multi_normal(p->mean, p->covariance));
        }
        """,
    )
    values = {"weights": WEIGHTS, "alphas": ALPHAS, "mean": MEAN, "covariance": COVARIANCE}
    lists = {name: value.ravel().tolist() for name, value in values.items()}
    write("four.yaml", f"{{model: four.c, parameters: {lists}, time: {{horizon: 20000}}}}")


def columns(rows, name):
    return np.column_stack([values for key, values in rows.items() if key.startswith(name)])


def test_draws_follow_their_distributions():
    write_all_four()
    nestor("simulate four.yaml")
    rows, chances = table("four.simulate.csv"), WEIGHTS / WEIGHTS.sum()
    kinds, counts = np.bincount(rows["kind"].astype(int)), columns(rows, "counts")
    assert kinds[1] == 0 == counts[:, 1].max()
    assert stats.chisquare(kinds[[0, 2, 3]], 20000 * chances[[0, 2, 3]]).pvalue > 1e-4
    assert np.all(counts.sum(1) == 600)
    for i in 0, 2, 3:
        exact = stats.binom(600, chances[i])
        edges = np.unique(exact.ppf([0.002, 0.1, 0.5, 0.9, 0.998]))
        seen = np.bincount(np.searchsorted(edges, counts[:, i]))
        assert stats.chisquare(seen, 20000 * np.diff(np.r_[0, exact.cdf(edges), 1])).pvalue > 1e-4
    shares = columns(rows, "shares")
    assert_close(shares.sum(1), np.ones(20000), 1e-12)
    for share, alpha in zip(shares.T, ALPHAS, strict=True):
        assert stats.kstest(share, stats.beta(alpha, ALPHAS.sum() - alpha).cdf).pvalue > 1e-4
    white = np.linalg.solve(np.linalg.cholesky(COVARIANCE), (columns(rows, "point") - MEAN).T)
    assert_close(np.cov(white), np.eye(3), 4 * np.sqrt(2 / 20000))
    assert stats.kstest((white**2).sum(0), stats.chi2(3).cdf).pvalue > 1e-4


def test_densities_agree_in_the_tails_and_with_missing_elements():
    write_all_four()
    header = "t,kind," + ",".join(
        f"{name}[{i}]"
        for name, size in [("counts", 4), ("shares", 3), ("point", 3)]
        for i in range(size)
    )
    chances = WEIGHTS / WEIGHTS.sum()
    rows = {
        "3,,,,,,,,,,": np.log(chances[3]),
        ",100,0,100,400,,,,,,": stats.multinomial.logpmf([100, 0, 100, 400], 600, chances),
        ",,,210,2,,,,,,": stats.multinomial.logpmf([388, 210, 2], 600, [chances[0], *chances[2:]]),
        ",,,,,1e-30,0.999,0.001,,,": stats.dirichlet.logpdf([1e-30, 0.999, 0.001], ALPHAS),
        ",,,,,0.33,0.33,0.33,,,": stats.dirichlet.logpdf([1 / 3] * 3, ALPHAS) - 2 * np.log(0.99),
        ",,,,,,,0.6,,,": stats.beta.logpdf(0.6, 7, 2.4),
        ",,,,,,0.3,0.6,,,": stats.dirichlet.logpdf([0.1, 0.3, 0.6], ALPHAS),
        ",,,,,,,,40,30,-20": stats.multivariate_normal.logpdf([40, 30, -20], MEAN, COVARIANCE),
        ",,,,,,,,,1,2": stats.multivariate_normal.logpdf([1, 2], MEAN[1:], COVARIANCE[1:, 1:]),
        ",,,,,,,,0,,2": stats.multivariate_normal.logpdf([0, 2], MEAN[::2], COVARIANCE[::2, ::2]),
    }
    for row, exact in rows.items():
        write("four.csv", f"{header}\n1,{row}\n")
        found = summary("filter four.yaml --force --set data=four.csv")["log_likelihood"]
        assert_close(found, exact, 1e-6 * (1 + abs(exact)))
    for row in (
        "1,,,,,,,,,,",
        "1.5,,,,,,,,,,",
        ",300,0,299,0,,,,,,",
        ",700,0,1,0,,,,,,",
        ",,,,,0.2,0.2,0.2,,,",
    ):
        write("four.csv", f"{header}\n1,{row}\n")
        assert summary("filter four.yaml --force --set data=four.csv")["log_likelihood"] is None


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (
            "weights=[1, -1, 1, 1]",
            "^four.c:5: .*weights that are finite, at least 0, and not all 0",
        ),
        ("weights=0", "^four.c:5: .*not all 0"),
        ("alphas=[1, 0, 1]", "^four.c:7: .*alphas that are finite and above 0"),
        ("covariance=1", "^four.c:8: .*positive definite"),
        ("covariance=[1, 0.5, 0, 0, 1, 0, 0, 0, 1]", "^four.c:8: .*symmetric"),
    ],
)
def test_impossible_arguments_are_bad_input(setting, message):
    write_all_four()
    refuses(message, "simulate four.yaml --set", f"parameters.{setting}")


def test_misuses_in_a_model_are_explained():
    write_all_four()
    edit("four.c", "multinomial(600, p->weights)", "multinomial(p->weights)")
    refuses("^four.c:6:.*multinomial.n, weights.", "simulate four.yaml")
    edit("four.c", "multinomial(p->weights)", "poisson(3)")
    refuses("^four.c:6: this distribution gives one number", "simulate four.yaml")


@pytest.mark.parametrize(
    ("row", "rule"),
    [
        ("600,0,0,0,0.7,0.3,0", "each be above 0"),
        ("600,0,0,0,0.65,0.3,0.1", "sum to 1"),
        ("500,0,99,0,0.6,0.3,0.1", "multinomial must sum to its n"),
    ],
)
def test_an_impossible_array_is_explained_as_a_whole(row, rule):
    write_all_four()
    arrays = [f"{name}[{i}]" for name, n in [("counts", 4), ("shares", 3)] for i in range(n)]
    write("four.csv", ",".join(arrays) + f",kind,point[0],point[1],point[2]\n{row},0,1,1,1\n")
    done = nestor("filter four.yaml --set data=four.csv", status=(0, 1))
    assert re.search(f"four.csv:2: no particle explains this row.*{rule}", done.stderr)


def test_act_refuses_a_category_that_a_seen_state_lacks():
    write(
        "wear.c",
        """
        #include <nestor/model.h>
        STATE(wear);
        ACTION(job);
        static const double moves[2][2] = {{0.7, 0.3}, {0, 1}};
        TRANSITION { sample(next->wear, categorical(2, moves[u->job > 0 ? 0 : (int)x->wear])); }
        REWARD { return -x->wear; }
        """,
    )
    write("wear.yaml", "{model: wear.c, actions: {job: [-1, 1]}, time: {horizon: 4}}")
    nestor("train wear.yaml --set train.iterations=2")
    done = nestor("act wear.train.h5", stdin="0\n7\n0.5\n1\n", status=2)
    assert len(done.stdout.split()) == 2
    assert done.stderr.count("only whole numbers from 0 to 1") == 2


def write_poll(prior="dirichlet(1, 2, 0.5)"):
    write(
        "poll.c",
        """
        #include <nestor/model.h>
        PARAMS(shares[3], place[2], source);
        OBSERVATION(vote, counts[3], seen[2], clue);
        OBSERVE {
            const double noise[2][2] = {{1, 0.6}, {0.6, 2}};
            sample(y->vote, categorical(3, p->shares));
            sample(y->counts, multinomial(9, p->shares));
            sample(y->seen, multi_normal(p->place, noise));
            sample(y->clue, normal(p->source, 1));
        }
        """,
    )
    write(
        "poll.csv",
        "vote,counts[0],counts[1],counts[2],seen[0],seen[1],clue\n2,5,1,3,1.5,-1,1.6\n0,,,,,,\n",
    )
    write(
        "poll.yaml",
        f"""
        model: poll.c
        data: poll.csv
        priors:
          shares: {prior}
          place: multi_normal([0, 1], [[4, -1], [-1, 1]])
          source: 'normal(0, 1)'
        """,
    )


@pytest.mark.parametrize("method", ["smc2", "nuts"])
def test_conjugate_priors_give_their_posteriors_and_evidence(method):
    write_poll()
    result = summary(f"fit poll.yaml --set fit.method={method}")
    assert result["gradients"] == "automatic"
    before, after = np.array([1, 2, 0.5]), np.array([7, 3, 4.5])
    prior, noise, seen = np.array([[4, -1], [-1, 1]]), np.array([[1, 0.6], [0.6, 2]]), [1.5, -1]
    gain = prior @ np.linalg.inv(prior + noise)
    mean = np.r_[after / after.sum(), [0, 1] + gain @ np.subtract(seen, [0, 1]), 0.8]
    sd = np.sqrt(np.r_[stats.dirichlet.var(after), np.diag(prior - gain @ prior), 0.5])
    found = result["parameters"].values()
    assert_close([item["estimate"] for item in found], mean, 4 * sd / np.sqrt(1000))
    assert_close([item["sd"] for item in found], sd, 4 * sd / np.sqrt(1000))
    assert_close(dataset("poll.fit.h5", "posterior/shares").sum(-1).ravel()[:9], np.ones(9), 1e-12)

    def log_beta(alphas):
        return special.gammaln(alphas).sum() - special.gammaln(alphas.sum())

    evidence = log_beta(after) - log_beta(before) + np.log(504) + stats.norm.logpdf(1.6, 0, 2**0.5)
    evidence += stats.multivariate_normal.logpdf(seen, [0, 1], prior + noise)
    assert_estimate(result["log_evidence"], result["stderr"], evidence, max_stderr=0.03)
    refuses("cannot keep their sum at 1", "fit poll.yaml --set priors_from=poll.fit.h5 -o next.h5")


def test_a_maximiser_finds_shares_that_sum_to_one():
    write_poll()
    found = summary("fit poll.yaml --set fit.method=direct")["parameters"].values()
    shares = np.array([6, 1, 4]) / 11
    assert_close([item["estimate"] for item in found], [*shares, 1.5, -1, 1.6], 1e-4)
    sd = np.sqrt([*(shares * (1 - shares) / 11), 1, 2, 1])
    assert_close([item["sd"] for item in found], sd, 0.02 * sd)


def test_a_categorical_prior_gives_the_chance_of_each_category():
    write_poll()
    edit("poll.yaml", "normal(0, 1)", "categorical(5, 0, 1, 2)")
    nestor("fit poll.yaml")
    exact = np.array([5, 0, 1, 2]) * stats.norm.pdf(1.6, np.arange(4))
    drawn = np.bincount(dataset("poll.fit.h5", "posterior/source").astype(int).ravel()) / 4000
    assert drawn[1] == 0
    assert_close(drawn, exact / exact.sum(), 4 * 0.5 / np.sqrt(1000))
    refuses("'source' is a count", "fit poll.yaml --force --set fit.method=nuts")


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("dirichlet(1, 1)", "this field has 3 values"),
        ("dirichlet(1, 0, 1)", "every alpha must be above 0"),
        ("categorical(0, 0)", "not all 0"),
        ("categorical(2, -1)", "at least 0"),
        ("categorical(3, 0.2, 0.3, 0.5)", "a count or a weight"),
        ("multi_normal([0, 0, 0], [[1, 2, 0], [2, 1, 0], [0, 0, 1]])", "positive definite"),
        ("multi_normal([0, 0], [[1, 0], [0, 1]])", "a mean of 3 values"),
        ("dirichlet(1, x, 1)", "'x' is not a finite number"),
    ],
)
def test_an_impossible_prior_is_refused(prior, message):
    write_poll(prior)
    refuses(f"^poll.yaml:4: .*{message}", "fit poll.yaml")


def test_correlated_noise_gets_the_kalman_filter():
    write(
        "pair.c",
        """
        #include <nestor/model.h>
        STATE(level[2]);
        OBSERVATION(seen[2]);
        static const double shocks[2][2] = {{1, 0.8}, {0.8, 1}};
        static const double noise[2][2] = {{0.5, -0.3}, {-0.3, 0.4}};
        INITIAL { const double zero[2] = {0, 0}; sample(x->level, multi_normal(zero, shocks)); }
        TRANSITION { sample(next->level, multi_normal(x->level, shocks)); }
        OBSERVE { sample(y->seen, multi_normal(x->level, noise)); }
        """,
    )
    data = np.random.default_rng(1).normal(size=(12, 2)).cumsum(0).round(2)
    data[3, 0] = data[6, 1] = np.nan
    write(
        "pair.csv",
        "t,seen[0],seen[1]\n" + "".join(f"{t},{a},{b}\n" for t, (a, b) in enumerate(data)),
    )
    write("pair.yaml", "{model: pair.c, data: pair.csv}")
    shocks, noise = np.array([[1, 0.8], [0.8, 1]]), np.array([[0.5, -0.3], [-0.3, 0.4]])
    exact = kalman(data, ([0, 0], shocks), (np.eye(2), np.zeros(2), shocks), (np.eye(2), noise))
    result = summary("filter pair.yaml")
    assert result["method"] == "kalman"
    assert_close(result["log_likelihood"], exact.increments.sum(), 1e-8)
    result = summary("filter pair.yaml --force --set filter.method=bootstrap")
    assert_log_likelihood(result, exact.increments.sum(), max_stderr=0.3)
    assert summary("check pair.yaml")["vectorised"]


def regime_likelihood():
    """Of the example `regimes`, by the forward algorithm."""
    move = np.array([[0.95, 0.04, 0.01], [0.06, 0.9, 0.04], [0.02, 0.18, 0.8]])
    chance, total = np.ones(3) / 3, 0
    for index, value in enumerate(table("regimes.csv")["growth"]):
        chance = (chance @ move if index else chance) * stats.norm.pdf(value, [1, 0, -2], 0.6)
        total += np.log(chance.sum())
        chance /= chance.sum()
    return total


def test_a_hidden_category_has_the_likelihood_of_the_forward_algorithm():
    assert_log_likelihood(summary("filter regimes.yaml"), regime_likelihood(), max_stderr=0.1)
    refuses("^regimes.c:.*categorical", "filter regimes.yaml --force --set filter.method=nested")
    refuses("^regimes.c:.*categorical", "filter regimes.yaml --force --set filter.method=enkf")
    assert summary("check regimes.yaml")["vectorised"]


@pytest.mark.slow
def test_a_gpu_draws_and_scores_them_as_the_cpu_does():
    write_poll()
    run = "fit poll.yaml --force --set 'fit={method: ibis, particles: 64, iterations: 1, paths: 2}'"
    gpu = summary(f"{run} --device gpu", env=ONE_GPU | {"CUDA_VISIBLE_DEVICES": 0}, status=(0, 3))
    assert gpu["device"] == "gpu"
    assert_close(gpu["log_evidence"], summary("fit poll.yaml --force")["log_evidence"], 2)


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("weights[4]", "weights[3]", 5),
        ("counts[4]", "counts[3]", 6),
        ("alphas[3]", "alphas[4]", 7),
        ("covariance[3][3]", "covariance[4][4]", 8),
    ],
)
def test_an_array_of_the_wrong_size_is_refused(old, new, line):
    write_all_four()
    edit("four.c", old, new)
    if line == 5:
        edit("four.c", "counts[4]", "counts[3]")
    refuses(f"^four.c:{line}: .*wrong size", "check four.yaml")


@pytest.mark.parametrize("row", [(0.61, 0.39, 0.01), (0.6, 0.38, 0.01), (0.61, 0.38, 0.02)])
def test_rounded_shares_are_scored_as_shares_of_their_sum(row):
    write(
        "mix.c",
        """
        #include <nestor/model.h>
        PARAMS(alphas[3]);
        OBSERVATION(share[3]);
        OBSERVE { sample(y->share, dirichlet(p->alphas)); }
        """,
    )
    write("mix.csv", "share[0],share[1],share[2]\n" + ",".join(map(str, row)) + "\n")
    write("mix.yaml", "{model: mix.c, data: mix.csv, parameters: {alphas: [12, 8, 2]}}")
    exact = stats.dirichlet.logpdf(np.divide(row, sum(row)), [12, 8, 2]) - 2 * np.log(sum(row))
    assert_close(summary("filter mix.yaml")["log_likelihood"], exact, 1e-9)


def test_a_search_starts_at_the_values_given_to_arrays():
    write_poll()
    given = "parameters={shares: [0.5, 0.1, 0.4], place: [1.5, -1], source: 1.6}"
    far = "parameters={shares: [0.001, 0.998, 0.001], place: [900, 900], source: 1.6}"
    run = "fit poll.yaml --force --set 'fit={method: pmmh, warmup: 0, iterations: 1, chains: 1}'"
    for values, place in [(given, 1.5), (far, 900)]:
        nestor(f"{run} --set '{values}'", status=3)
        assert abs(dataset("poll.fit.h5", "posterior/place").ravel()[0] - place) < 10
