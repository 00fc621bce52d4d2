"""The exact filters of the models that several files of tests use, and comparisons with them."""

from dataclasses import astuple
from pathlib import Path

import numpy as np

from harness import assert_close, assert_estimate, dataset, table
from harness.reference import Exact, kalman


def keep_rows(path, count):
    """Cuts a CSV file down to its header and its first rows."""
    Path(path).write_text("".join(Path(path).read_text().splitlines(keepends=True)[: count + 1]))


def nile(log_noise_variance=9.6223837954, log_drift_variance=7.2924052474, *, forecast=0):
    """Of nile.yaml, with nile.csv as it now is."""
    flow = np.append(table("nile.csv")["flow"], [np.nan] * forecast)
    noise, drift = np.exp([log_noise_variance, log_drift_variance])
    return kalman(flow, (1100, 200**2), (1, 0, drift), (1, noise))


def glider_flight(times, lift, readings, gusts, reading_sd):
    """The first row is the start, at which nothing is read."""
    dt = 0.5
    inherits = np.array([dt, 1, dt])  # how much of the new climb each field takes
    step = np.diag([1, 0, 1]) + np.outer(inherits, [0, 1 - 0.5 * dt, 0])
    step_noise = dt * (gusts**2 * np.outer(inherits, inherits) + np.diag([0.3**2, 0, 0]))

    def transition(row):
        matrix, offset, noise = np.diag([1, 1, 0]), np.zeros(3), np.zeros((3, 3))
        for _ in range(round((times[row + 1] - times[row]) / dt)):
            matrix, offset = step @ matrix, step @ offset + dt * lift[row] * inherits
            noise = step @ noise @ step.T + step_noise
        return matrix, offset, noise

    start = np.array([[1, 0], [0.2, 0.5], [0, 0]])
    errors = np.array([[reading_sd, 0, 0], [0, 0.1, 0], [0.2 * reading_sd, 0, 0.6]])
    observation = [[1, 0, 0], [-0.1, 0, 0], [0, 0, 1]], errors @ errors.T
    exact = kalman(readings, ([10, 0, 0], start @ start.T), transition, observation)
    exact.increments -= np.nan_to_num(readings[:, 1])  # the Jacobian of the pressure's logarithm
    return [values[1:] for values in astuple(exact)]


def glider(gusts=0.7, reading_sd=0.5, *, forecast=0):
    """Of glider.yaml, with one flight after the other."""
    data = table("glider.csv")
    readings = np.column_stack([data["altimeter"], np.log(data["pressure"]), data["variometer"]])
    flights = []
    for rows in slice(7), slice(7, None):
        times = np.r_[0, data["time"][rows], data["time"][rows][-1] + 1 + np.arange(forecast)]
        lift = np.r_[0, np.pad(data["lift"][rows], (0, forecast), mode="edge")]
        padded = np.pad(readings[rows], ((1, forecast), (0, 0)), constant_values=np.nan)
        flights.append(glider_flight(times, lift, padded, gusts, reading_sd))
    return Exact(*map(np.concatenate, zip(*flights, strict=True)))


def assert_moments(path, mean, sd, tolerance):
    """Every mean and sd of the state is right to within so many exact sds."""
    assert_close(dataset(path, "states/mean"), mean, tolerance * sd)
    assert_close(dataset(path, "states/sd"), sd, tolerance * sd)


def assert_log_likelihood(result, expected, *, max_stderr, slack=0.0):
    value, stderr = result["log_likelihood"], result["stderr"]
    assert_estimate(value, stderr, expected, max_stderr=max_stderr, slack=slack)
