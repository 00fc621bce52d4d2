"""The cost of one call of nestor.Likelihood, beside statsmodels' compiled Kalman filter."""

import os
import sys
import timeit
from collections.abc import Callable
from statistics import median

import numpy as np
import pandas as pd
from common import ROOT, argument_parser, verdict
from statsmodels.tsa.statespace.structural import UnobservedComponents

BAR_MICROSECONDS, ROUNDS = 100, 7
NILE = ROOT / "examples/nile"
POINT = {"log_noise_variance": 9.6, "log_drift_variance": 7.3}


def microseconds(call: Callable[[], object]) -> float:
    count, seconds = timeit.Timer(call).autorange()
    return 1e6 * seconds / count


def main() -> None:
    os.environ["NESTOR_LIBRARY_FOLDER"] = str(argument_parser(__doc__).parse_args().nestor.parent)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    sys.path.insert(0, str(ROOT / "python"))
    import nestor

    data = pd.read_csv(NILE / "nile.csv")
    peer = UnobservedComponents(data.flow.to_numpy(float), "local level", loglikelihood_burn=0)
    peer.initialize_known(np.array([1100.0]), np.array([[200.0**2]]))
    variances = np.exp(list(POINT.values()))
    kalman = nestor.Likelihood(NILE / "nile.yaml")
    if abs(kalman(POINT) - peer.loglike(variances)) > 1e-6:
        raise SystemExit(f"the likelihoods differ: {kalman(POINT)}, {peer.loglike(variances)}")

    # A whole call on two rows bounds what a call adds to its filter.
    bootstrap = {"method": "bootstrap", "particles": 1024}
    short = nestor.Likelihood(NILE / "nile.yaml", data=data[:2], filter=bootstrap)
    whole = nestor.Likelihood(NILE / "nile.yaml", filter=bootstrap)
    calls = {
        "Kalman, 100 rows": lambda: kalman(POINT),
        "statsmodels": lambda: peer.loglike(variances),
        "1,024 particles, 2 rows": lambda: short(POINT),
        "1,024 particles, 100 rows": lambda: whole(POINT),
    }
    rounds = [{name: microseconds(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    for name in calls:
        times = [found[name] for found in rounds]
        line = f"{name}: {median(times):.1f} µs a call ({min(times):.1f} to {max(times):.1f})"
        if name in ("Kalman, 100 rows", "1,024 particles, 2 rows"):
            line += f", bar {BAR_MICROSECONDS} {verdict(median(times) < BAR_MICROSECONDS)}"
        print(line)


if __name__ == "__main__":
    main()
