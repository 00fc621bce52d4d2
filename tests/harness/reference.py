"""Exact filters and smoothers, which share no code with the program."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass
class Exact:
    """Arrays by time index. The moments are also by field of the state."""

    increments: np.ndarray  # of the log likelihood
    mean: np.ndarray
    sd: np.ndarray
    smooth_mean: np.ndarray
    smooth_sd: np.ndarray

    @property
    def log_likelihood(self):
        return self.increments.sum()


def kalman(data, initial, transition, observation):
    """Kalman's filter, and the smoother of Rauch, Tung and Striebel (1965). Scalars will do.

    data         [time][field], with NaN for a missing value
    initial      (mean, covariance) of the state at the first time
    transition   (A, b, Q) of x' = A x + b + normal(0, Q), or a function that gives those for the
                 move from a time index
    observation  (H, R) of y = H x + normal(0, R)
    """
    data = np.asarray(data, dtype=float).reshape(len(data), -1)
    move_from = transition if callable(transition) else lambda _: transition
    mean, covariance = np.atleast_1d(initial[0]), np.atleast_2d(initial[1])
    operator, noise = np.atleast_2d(*observation)
    increments, filtered, predicted = np.zeros(len(data)), [], []
    for index, values in enumerate(data):
        if index > 0:
            matrix, offset, spread = move_from(index - 1)
            matrix = np.atleast_2d(matrix)
            mean, covariance = matrix @ mean + offset, matrix @ covariance @ matrix.T + spread
            predicted.append((matrix, mean, covariance))
        if (present := ~np.isnan(values)).any():
            rows = operator[present]
            innovation = values[present] - rows @ mean
            variance = rows @ covariance @ rows.T + noise[np.ix_(present, present)]
            increments[index] = stats.multivariate_normal.logpdf(innovation, cov=variance)
            gain = np.linalg.solve(variance, rows @ covariance).T
            mean, covariance = mean + gain @ innovation, covariance - gain @ variance @ gain.T
        filtered.append((mean, covariance))

    smoothed = [filtered[-1]]
    for (mean, covariance), (matrix, next_mean, next_covariance) in zip(
        filtered[-2::-1], predicted[::-1], strict=True
    ):
        gain = covariance @ matrix.T @ np.linalg.pinv(next_covariance, hermitian=True)
        shift, change = smoothed[-1][0] - next_mean, smoothed[-1][1] - next_covariance
        smoothed.append((mean + gain @ shift, covariance + gain @ change @ gain.T))

    def moments(normals):
        means, covariances = zip(*normals, strict=True)
        return np.array(means), np.sqrt(np.abs(np.diagonal(covariances, axis1=1, axis2=2)))

    return Exact(increments, *moments(filtered), *moments(smoothed[::-1]))


def forward_backward(states, initial, transition, likelihoods):
    """The filter and smoother of a Markov chain on the `states`, which are [state][field].

    initial      the probability of each state at the first time
    transition   the probabilities [from][to]
    likelihoods  [time][state], with 1 where the observation is missing
    """
    states = np.reshape(states, (len(initial), -1))
    predicted, filtered, evidence = [initial], [], []
    for likelihood in likelihoods:
        evidence.append(predicted[-1] @ likelihood)
        filtered.append(predicted[-1] * likelihood / evidence[-1])
        predicted.append(filtered[-1] @ transition)

    smoothed = [filtered[-1]]
    for now, following in zip(filtered[-2::-1], predicted[-2:0:-1], strict=True):
        smoothed.append(now * (transition @ (smoothed[-1] / np.maximum(following, 1e-300))))

    def moments(probabilities):
        mean = np.array(probabilities) @ states
        return mean, np.sqrt(np.abs(np.array(probabilities) @ states**2 - mean**2))

    return Exact(np.log(evidence), *moments(filtered), *moments(smoothed[::-1]))


def grid_filter(data, nodes, initial, transition, observation):
    """Filters and smooths a scalar state by quadrature on evenly spaced nodes (Kitagawa, 1987).

    The densities are `initial(x)` at the first time, `transition(x, next)` and `observation(x, y)`.
    They must take arrays. A NaN in the data is a missing value.
    """
    width = nodes[1] - nodes[0]
    likelihoods = [np.ones(len(nodes)) if np.isnan(y) else observation(nodes, y) for y in data]
    moves = width * transition(nodes[:, None], nodes[None, :])
    return forward_backward(nodes, width * initial(nodes), moves, likelihoods)
