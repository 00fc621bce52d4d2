"""Examples whose answers are known from SciPy, a closed form or nested Monte Carlo."""

import numpy as np
from scipy import integrate, special, stats

from harness import assert_close, assert_estimate, edit, nestor, summary, table, write

# The values from which the examples' data were simulated.
LYNX = {
    "birth": 0.55,
    "predation": 0.028,
    "death": 0.8,
    "conversion": 0.024,
    "first_hares": 34,
    "first_lynx": 6,
    "hare_noise": 0.25,
    "lynx_noise": 0.25,
}
DRUG = {"absorption": 1.2, "clearance": 4, "volume": 30, "noise": 0.2}
DETECTION_LIMIT = 0.5
SLIDER_END = 15.2492


def log_likelihood(example, parameters):
    settings = (f"--set parameters.{name}={value}" for name, value in parameters.items())
    return summary(f"filter {example}.yaml {' '.join(settings)}")["log_likelihood"]


def test_the_lynx_likelihood_is_that_of_scipys_solution():
    birth, predation, death, conversion, *first, hare_noise, lynx_noise = LYNX.values()
    rows = table("lynx.csv")

    def rate(_, state):
        hares, lynx = state
        return hares * (birth - predation * lynx), lynx * (conversion * hares - death)

    hares, lynx = integrate.solve_ivp(rate, (0, 20), first, t_eval=rows["year"], rtol=1e-10).y
    exact = stats.lognorm.logpdf(rows["hare_count"], hare_noise, scale=hares).sum()
    exact += stats.lognorm.logpdf(rows["lynx_count"], lynx_noise, scale=lynx).sum()
    assert_close(log_likelihood("lynx", LYNX), exact, 1e-3)


def drug_log_likelihood(absorption, clearance, volume, noise):
    """The equations are linear, so the doses' Bateman curves add. Parameters may be arrays."""
    rows = table("repeated-doses.csv")
    dosed, sampled = np.isfinite(rows["AMT"]), np.isfinite(rows["DV"])
    assert np.sum(rows["DV"] == DETECTION_LIMIT) == 3
    elimination = clearance / volume
    scale = absorption / (volume * (absorption - elimination))
    total = 0
    for time, observed in zip(rows["TIME"][sampled], rows["DV"][sampled], strict=True):
        since = np.maximum(time - rows["TIME"][dosed], 0)
        level = scale * sum(
            dose * (np.exp(-elimination * hours) - np.exp(-absorption * hours))
            for dose, hours in zip(rows["AMT"][dosed], since, strict=True)
        )
        score = stats.norm.logpdf if observed > DETECTION_LIMIT else stats.norm.logcdf
        total += score(observed, level, noise)
    return total


def test_the_repeated_doses_likelihood_is_that_of_superposed_doses():
    assert_close(log_likelihood("repeated-doses", DRUG), drug_log_likelihood(**DRUG), 1e-4)


def test_the_repeated_doses_posterior_is_that_of_quadrature():
    """The grid is over the parameters' logs, and reaches five posterior sds each way."""
    spans = [(0.4, 2.5), (3.2, 4.8), (18, 45), (0.07, 0.6)]
    axes = [np.linspace(*np.log(span), 24) for span in spans]
    logs = np.meshgrid(*axes, indexing="ij", sparse=True)
    priors = [(0, 0.5), (np.log(5), 0.5), (np.log(40), 0.5), (-1, 1)]
    log_joint = drug_log_likelihood(*map(np.exp, logs))
    log_joint += sum(stats.norm.logpdf(at, *prior) for at, prior in zip(logs, priors, strict=True))
    log_evidence = special.logsumexp(log_joint) + np.log([axis[1] - axis[0] for axis in axes]).sum()
    weights = special.softmax(log_joint)

    result = summary("fit repeated-doses.yaml --set fit.particles=1000")
    assert_estimate(result["log_evidence"], result["stderr"], log_evidence, max_stderr=0.02)
    for name, values in zip(DRUG, map(np.exp, logs), strict=True):
        mean = np.sum(weights * values)
        sd = np.sqrt(np.sum(weights * (values - mean) ** 2))
        assert_close(result["parameters"][name]["estimate"], mean, 0.2 * sd)


def ces_moments(rho, shares, sensitivity, first, second):
    """The mean and sd of the preference before censoring. Goods are along the last axis."""

    def utility(basket):
        return np.sum(shares * basket ** rho[..., None], axis=-1) ** (1 / rho)

    sd = 0.005 * sensitivity * (1 + np.linalg.norm(first - second, axis=-1))
    return sensitivity * (utility(first) - utility(second)), sd


def ces_spce(random, episodes, contrasts):
    """Each episode's term of the sPCE bound under random baskets. Sample 0 is the truth."""
    size = (episodes, contrasts + 1)
    parameters = (
        random.uniform(0.01, 1, size),
        random.dirichlet([1, 1, 1], size),
        random.lognormal(1, 3, size),
    )
    total = np.zeros(size)
    for _ in range(10):
        mean, sd = ces_moments(*parameters, *random.uniform(1e-6, 100, (2, episodes, 1, 3)))
        observed = random.normal(mean[:, :1], sd[:, :1])
        tail = special.log_ndtr((np.sign(observed) * mean - SLIDER_END) / sd)
        total += np.where(
            np.abs(observed) < SLIDER_END, stats.norm.logpdf(observed, mean, sd), tail
        )
    return total[:, 0] - special.logsumexp(total, axis=1) + np.log(contrasts + 1)


def test_random_ces_baskets_have_the_bound_of_nested_monte_carlo():
    terms = ces_spce(np.random.default_rng(1), episodes=4096, contrasts=127)
    settings = "{baselines: [random], episodes: 4096, contrasts: 127, samples: 64}"
    found = summary(f"evaluate ces.yaml --set 'evaluate={settings}'")["baselines"]["random"]
    stderr = np.hypot(found["spce_stderr"], stats.sem(terms))
    assert_estimate(found["spce"], stderr, terms.mean(), max_stderr=0.04)


def test_simulated_ces_preferences_follow_the_censored_normal():
    """The bound above hardly depends on the noise, so the draws are checked too."""
    nestor("simulate ces.yaml --set simulate.episodes=500")
    rows = table("ces.simulate.csv")
    shares, first, second = (
        np.column_stack([rows[f"{name}[{good}]"] for good in range(3)])
        for name in ("shares", "first", "second")
    )
    mean, sd = ces_moments(rows["rho"], shares, rows["sensitivity"], first, second)
    observed = rows["preference"]
    assert_close([observed.min(), observed.max()], [-SLIDER_END, SLIDER_END])
    # The randomised probability integral transform spreads a censored draw over its tail.
    cdf = stats.norm.cdf(observed, mean, sd)
    low, high = np.where(observed > -SLIDER_END, cdf, 0), np.where(observed < SLIDER_END, cdf, 1)
    assert stats.kstest(np.random.default_rng(1).uniform(low, high), "uniform").pvalue > 1e-3


def test_a_dose_at_the_time_of_a_sample_is_not_taken_for_another_series():
    write("repeated-doses.csv", "TIME,AMT,DV\n0,100,.\n12,.,0.8\n12,100,.\n13,.,2.5\n")
    done = nestor("check repeated-doses.yaml")
    assert "repeated in" not in done.stderr
    assert "TRANSITION" not in done.stdout
    edit("repeated-doses.csv", "13,.", "12,.")
    assert "repeated in 1 of the rows" in nestor("check repeated-doses.yaml").stderr
