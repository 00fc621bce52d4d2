"""nestor.Likelihood, against Kalman filters and closed forms."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special, stats

from harness import assert_close, assert_estimate, edit, state_space
from harness.python import with_package

PARTICLES = {"method": "bootstrap", "particles": 512}
WAITS = {
    "model": """#include <nestor/model.h>
        PARAMS(rate, limit, w[2]);
        OBSERVATION(wait, error);
        OBSERVE {
            sample(y->wait, exponential(p->rate));
            sample(y->error, uniform(p->w[0], p->w[1] + p->limit));
        }""",
    "parameters": {"rate": 1, "limit": 0, "w": [-1, 1]},
    "data": {"wait": [0.5, 2.5, 1.0], "error": [0.25, -0.5, np.nan]},
}


def nile(noise, drift):
    return state_space.nile(noise, drift).increments.sum()


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@with_package
def test_every_form_of_argument_gives_the_kalman_likelihood(nestor):
    likelihood = nestor.Likelihood("nile.yaml")
    assert (likelihood.method, likelihood.particles) == ("kalman", 0)
    assert likelihood.names == ("log_noise_variance", "log_drift_variance")
    point = likelihood({"log_drift_variance": 6, "log_noise_variance": 9.5})
    assert type(point) is float
    assert_close([point, likelihood([9.5, 6])], nile(9.5, 6), 1e-7)
    assert_close(likelihood({"log_noise_variance": 9}), nile(9, 7.2924052474), 1e-7)

    noise, drift = np.linspace(8, 11, 7)[:, None], np.linspace(5, 9, 3)
    exact = np.vectorize(nile)(noise, drift)
    found = likelihood({"log_noise_variance": noise, "log_drift_variance": drift})
    assert found.shape == (7, 3)
    assert_close(found, exact, 1e-7)
    assert_close(likelihood(np.stack(np.broadcast_arrays(noise, drift), -1)), exact, 1e-7)

    best = optimize.minimize(lambda x: -likelihood(x), [9, 7], method="Nelder-Mead").x
    reference = optimize.minimize(lambda x: -nile(*x), [9, 7], method="Nelder-Mead").x
    assert_close(best, reference, 1e-3)


@with_package
def test_a_particle_likelihood_is_unbiased_and_seeded(nestor):
    likelihood = nestor.Likelihood("nile.yaml", filter=PARTICLES, seed=3)
    singly = [likelihood([9.5, 7]) for _ in range(400)]
    together = likelihood(np.tile([9.5, 7], (400, 1)))
    assert len({*singly, *together}) == 800
    for estimates in singly, together:
        ratios = np.exp(estimates - nile(9.5, 7))
        assert_estimate(ratios.mean(), stats.sem(ratios), 1, max_stderr=0.05)
    assert nestor.Likelihood("nile.yaml", filter=PARTICLES, seed=3)([9.5, 7]) == singly[0]


@with_package
def test_an_impossible_point_gives_minus_infinity(nestor):
    likelihood = nestor.Likelihood(WAITS)
    exact = stats.expon(scale=1 / 2).logpdf(WAITS["data"]["wait"]).sum() - 2 * math.log(2)
    assert likelihood({"rate": -1}) == likelihood({"w": [0, 1]}) == -math.inf
    assert_close(likelihood({"rate": 2}), exact, 1e-12)
    found = likelihood({"rate": [2, -1, 2], "limit": [0, 0, -0.9]})
    assert_close(special.softmax(found), [1, 0, 0])
    assert_close(found[0], exact, 1e-12)
    particles = nestor.Likelihood("nile.yaml", filter=PARTICLES)
    assert particles([9, math.inf]) == -math.inf
    assert_close(particles([9.5, 7]), nile(9.5, 7), 3)


@with_package
def test_a_parameter_with_no_prior_can_vary_too(nestor):
    likelihood = nestor.Likelihood(WAITS, priors={"rate": "exponential(1)"})
    assert likelihood.names == ("rate",)
    assert_close(likelihood({"limit": 2}), -4 - 2 * math.log(4), 1e-12)
    assert_close(likelihood([1]), -4 - 2 * math.log(2), 1e-12)
    chosen = nestor.Likelihood(WAITS, names=["w[1]", "rate"])
    assert_close(chosen([3, 1]), -4 - 2 * math.log(4), 1e-12)
    assert_close(chosen({"w": [-2, 3]}), -4 - 2 * math.log(5), 1e-12)
    assert nestor.Likelihood(WAITS, names="rate").names == ("rate",)
    with pytest.raises(nestor.InputError, match="twice"):
        nestor.Likelihood(WAITS, names=["w", "w[0]"])


@with_package
def test_compiling_again_keeps_the_data_and_draws_fresh_numbers(nestor):
    noise = {"log_noise_variance": 9.5}
    both = noise | {"log_drift_variance": 7.2924052474}
    widened = nestor.Likelihood("nile.yaml", names=list(noise), filter=PARTICLES)
    stale = nestor.Likelihood("nile.yaml", names=list(noise))
    assert widened(noise) != widened(both)
    exact = nile(9.5, 7.2924052474)
    edit("nile.csv", "1871,1120", "1871,2000")
    with pytest.raises(nestor.InputError, match="have changed"):
        stale(both)
    assert_close(stale(noise), exact, 1e-7)


@with_package
def test_a_wrong_point_is_refused_and_does_no_harm(nestor):
    likelihood = nestor.Likelihood(WAITS)
    for point, message in [
        ({"rat": 1}, "did you mean 'rate'"),
        ({"rate": math.nan}, "'rate' needs a value"),
        ({"w": [1, 2, 3]}, "must have 2 values"),
        ([1, 2], "last axis"),
    ]:
        with pytest.raises(nestor.InputError, match=message):
            likelihood(point)
    assert_close(likelihood({}), -4 - 2 * math.log(2), 1e-12)


@with_package
def test_two_contexts_work_side_by_side(nestor):
    def many(likelihood):
        return [likelihood({}) for _ in range(300)]

    def opened():
        return nestor.Likelihood("nile.yaml", filter=PARTICLES), nestor.Likelihood(WAITS)

    with ThreadPoolExecutor(2) as threads:
        at_once = list(threads.map(many, opened()))
    assert at_once == list(map(many, opened()))
    assert_close(at_once[1], -4 - 2 * math.log(2), 1e-12)


@with_package
def test_many_calls_leak_nothing(nestor):
    for settings in {}, {"filter": {"method": "bootstrap", "particles": 32}}:
        likelihood = nestor.Likelihood("nile.yaml", **settings)
        used = []
        for _ in range(2):
            for _ in range(10_000):
                likelihood([9.5, 7])
            for _ in range(1000):
                likelihood([[9.5, 7], [9, 7]])
            for _ in range(20):
                nestor.Likelihood("nile.yaml", **settings)
            used.append((resident_bytes(), len(os.listdir("/proc/self/fd"))))
        # The smallest block that malloc gives would add 320 kB if each call lost one.
        assert used[1][0] - used[0][0] < 200_000, used
        assert used[1][1] == used[0][1], used
