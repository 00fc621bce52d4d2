"""Exact posteriors, by closed forms and by quadrature."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from harness import table

NILE_NOISE_PRIOR, NILE_DRIFT_PRIOR = stats.norm(9, 1), stats.norm(7, 1)


@dataclass
class Posterior:
    mean: np.ndarray
    covariance: np.ndarray
    log_evidence: float

    @property
    def sd(self):
        return np.sqrt(np.diag(self.covariance))


def estimates(result, names, key="estimate"):
    """One figure of each of those parameters, from the summary of a fit."""
    return np.array([result["parameters"][name][key] for name in names])


def regression_posterior(design, values, *, prior_sd, noise_sd):
    """Of coefficients with independent normal priors about 0."""
    prior = np.diag(np.square(prior_sd, dtype=float))
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design / noise_sd**2)
    marginal = design @ prior @ design.T + noise_sd**2 * np.eye(len(values))
    log_evidence = stats.multivariate_normal.logpdf(values, cov=marginal)
    return Posterior(covariance @ design.T @ values / noise_sd**2, covariance, log_evidence)


def nile_posterior(noise_prior=NILE_NOISE_PRIOR, drift_prior=NILE_DRIFT_PRIOR, trend_prior=None):
    """Of the two log variances, given nile.csv as it now is; and of any yearly trend in the level.

    Kalman's filter runs at every node of a midpoint rule over the priors.
    """
    priors = [noise_prior, drift_prior, *filter(None, [trend_prior])]
    edges = [
        np.linspace(*prior.ppf([1e-7, 1 - 1e-7]), 301 if trend_prior is None else 81)
        for prior in priors
    ]
    nodes = np.meshgrid(*((ends[1:] + ends[:-1]) / 2 for ends in edges))
    nodes = np.reshape(nodes, (len(priors), -1))
    log_weight = sum(
        prior.logpdf(values) + np.log(ends[1] - ends[0])
        for prior, values, ends in zip(priors, nodes, edges, strict=True)
    )
    noise, drift = np.exp(nodes[:2])
    trend = nodes[2] if trend_prior else 0
    mean, variance = 1100, 200**2
    for flow in table("nile.csv")["flow"]:
        total = variance + noise
        log_weight -= ((flow - mean) ** 2 / total + np.log(2 * np.pi * total)) / 2
        mean = mean + variance / total * (flow - mean) + trend
        variance = variance * noise / total + drift
    weight = special.softmax(log_weight)
    covariance = np.cov(nodes, aweights=weight, ddof=0)
    return Posterior(nodes @ weight, covariance, special.logsumexp(log_weight))
