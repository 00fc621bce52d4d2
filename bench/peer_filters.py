"""Bootstrap filters by other programs, for bench/filtering.py. Prints one JSON object.

Each runs once before it is timed, and keeps the likelihood and the filtered means.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import particles
import pypomp
from jax_volatility import MU, RHO, SIGMA, THRESHOLD, read_returns
from particles import collectors, state_space_models


def volatility(given: argparse.Namespace) -> tuple[Callable[[int], float], int]:
    returns = np.array(read_returns(given.data))

    def by_particles(seed: int) -> float:
        np.random.seed(seed)
        model = state_space_models.StochVol(mu=MU, rho=RHO, sigma=SIGMA)
        smc = particles.SMC(
            fk=state_space_models.Bootstrap(ssm=model, data=returns),
            N=given.particles,
            ESSrmin=THRESHOLD,
            collect=[collectors.Moments()],
        )
        smc.run()
        return float(smc.logLt)

    return by_particles, len(returns)


def measles(given: argparse.Namespace) -> tuple[Callable[[int], float], int]:
    """pypomp's own copy of the model and of London's data, in its own single precision."""
    theta = {"R0": 56.8, "sigma": 28.9, "gamma": 30.4, "iota": 2.9, "rho": 0.488, "mu": 0.02}
    theta |= {"sigmaSE": 0.0878, "psi": 0.116, "cohort": 0.557, "amplitude": 0.554, "alpha": 0.976}
    theta |= {"S_0": 0.0297, "E_0": 5.17e-5, "I_0": 5.14e-5, "R_0": 0.97}
    model = pypomp.models.UKMeasles.pomp("London", pypomp.PompParameters(theta), model="001")

    def by_pypomp(seed: int) -> float:
        model.pfilter(given.particles, key=jax.random.key(seed))
        return float(model.results()["logLik"].iloc[0])

    return by_pypomp, 7 * len(model.ys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["particles", "pypomp"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--particles", type=int, required=True)
    parser.add_argument("--replicates", type=int, default=1)
    given = parser.parse_args()
    run, steps = (measles if given.peer == "pypomp" else volatility)(given)
    run(0)
    started = time.perf_counter()
    values = [run(seed + 1) for seed in range(given.replicates)]
    rate = given.particles * steps * given.replicates / (time.perf_counter() - started)
    summary: dict[str, Any] = {"particle_steps_per_second": rate, "log_likelihood": np.mean(values)}
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
