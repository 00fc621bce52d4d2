"""Known answers on published data, against `filter`, `smooth` and `fit` with default settings.

The answers are by Kalman's filter, by grids, or by pomp. The data are in the folder --data.
"""

import csv
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import arviz
import xarray
from common import ROOT, argument_parser, gather_models, json_from, verdict

Settings = Mapping[str, object]
Finding = tuple[str, float, float, float]  # what, found, known, tolerance


class Desk:
    """A folder with every model and data set."""

    def __init__(self, nestor: Path, folder: Path) -> None:
        self.nestor, self.folder, self.result = nestor, folder, folder / "result.h5"

    def run(self, command: str, name: str, settings: Settings) -> dict[str, Any]:
        overrides = [f"--set={key}={value}" for key, value in settings.items()]
        run_file = self.folder / f"{name}.yaml"
        return json_from(
            [self.nestor, command, run_file, *overrides, "--json", "--force", "-o", self.result]
        )

    def last_mean(self) -> float:
        with xarray.open_dataset(self.result, group="states", engine="h5netcdf") as states:
            return float(states["mean"][-1, 0])

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text)

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()


GBP = {"data": "gbp.csv", "parameters": "{mu: -1.02, rho: 0.9702, sigma: 0.178}"}
GBP_PRIORS = '{mu: "normal(0, 2)", rho: "uniform(-1, 1)", sigma: "gamma(2, 2)"}'
GBP_FIT = {"data": "gbp.csv", "parameters": "{}", "priors": GBP_PRIORS}


def likelihoods(desk: Desk) -> Iterator[Finding]:
    lines = desk.read("dax.csv").splitlines(keepends=True)
    desk.write("calm.csv", "".join(lines[:1] + lines[51:]))
    many = {"filter": "{particles: 50000, replicates: 8}"}
    cases: list[tuple[str, str, Settings, float, float, float | None]] = [
        ("DAX", "volatility", {"filter.particles": 500000}, -2510.700316, 0, 0.909862),
        ("DAX from day 51", "volatility", {"data": "calm.csv"}, -2434.293286, 0, None),
        ("GBP/USD", "volatility", GBP, -492.454243, 0, -1.834458),
        ("flu", "flu", many, -63.812, 0.013, None),
        ("nutria", "nutria", many, -78.315360, 0, 2.676147),
        ("Ricker", "ricker", many, -143.780514, 0, None),
        ("Gompertz", "gompertz", many, -144.505307, 0, None),
        ("varve", "varve", {"parameters": "{phi: 0.95, tau: 50}"}, -2415.121364, 0, None),
        ("measles", "measles", {"filter": "{particles: 5000, replicates: 5}"}, -3801.7, 0.45, None),
    ]
    for label, name, settings, known, error, last in cases:
        summary = desk.run("filter", name, settings)
        tolerance = 4 * math.hypot(summary["stderr"], error)
        yield f"{label}: log likelihood", summary["log_likelihood"], known, tolerance
        if last is not None:
            yield f"{label}: last mean", desk.last_mean(), last, 0.01


def posterior(
    desk: Desk, name: str, settings: Settings, known: Mapping[str, tuple[float, float]], log: float
) -> Iterator[Finding]:
    summary = desk.run("fit", name, settings)
    label = f"{name} by {summary['method']} in {summary['seconds']:.0f} s"
    table = arviz.summary(arviz.from_netcdf(str(desk.result)), kind="stats", round_to="none")
    yield f"{label}: converged", summary["converged"], True, 0
    for parameter, (mean, sd) in known.items():
        own = summary["parameters"][parameter]
        error = sd / math.sqrt(own.get("ess", summary["draws"] / 2))
        yield f"{label}: {parameter}", own["estimate"], mean, 4 * error
        yield f"{label}: its sd", own["sd"], sd, 4 * error
        yield f"{label}: by ArviZ", table["mean"][parameter], own["estimate"], 1e-9 * sd
    if "log_evidence" in summary:
        yield f"{label}: log evidence", summary["log_evidence"], log, 4 * summary["stderr"]


def posteriors(desk: Desk) -> Iterator[Finding]:
    varve = {"phi": (0.95025, 0.01663), "tau": (46.196, 12.129)}
    for method in ("smc2", "pmmh", "pgas"):
        yield from posterior(desk, "varve", {"fit.method": method}, varve, -2424.6337)
    gbp = {"mu": (-1.7310, 0.0733), "rho": (0.2202, 0.2015), "sigma": (0.6268, 0.0975)}
    yield from posterior(desk, "volatility", GBP_FIT | {"fit.method": "smc2"}, gbp, -484.4978)


def maximum(
    desk: Desk, name: str, settings: Settings, known: Mapping[str, float], height: float
) -> Iterator[Finding]:
    """A stochastic search may end a quarter of a standard error away."""
    summary = desk.run("fit", name, settings)
    label = f"{name} by {summary['method']} in {summary['seconds']:.0f} s"
    noisy = summary["stderr"] > 0
    yield f"{label}: converged", summary["converged"], True, 0
    for parameter, value in known.items():
        own = summary["parameters"][parameter]
        tolerance = (0.25 if noisy else 1e-3) * (own["sd"] or math.nan)
        yield f"{label}: {parameter}", own["estimate"], value, tolerance
    if not math.isnan(height):
        tolerance = 4 * summary["stderr"] + (0.05 if noisy else 1e-6)
        yield f"{label}: log likelihood", summary["log_likelihood"], height, tolerance


def maxima(desk: Desk) -> Iterator[Finding]:
    for method in ("if2", "em", "saem"):
        varve = {"phi": 0.95381, "tau": 47.067}
        yield from maximum(desk, "varve", {"fit.method": method}, varve, -2414.96392)
    if2 = {"fit.method": "if2"}
    ricker = {"r": 0.83950, "K": 198.687, "sigma": 0.24984}
    yield from maximum(desk, "ricker", if2, ricker, -143.147366)
    gbp = {"mu": -1.7412, "rho": 0.2370, "sigma": 0.6471}
    yield from maximum(desk, "volatility", GBP_FIT | if2, gbp, -477.4624)


TANKS = """#include <nestor/model.h>
PARAMS(weight[5], noise);
INPUT(y1, y2, u1, u2);
OBSERVATION(y);
OBSERVE {
    const double *w = p->weight;
    double mean = w[0] * in->y1 + w[1] * in->y2 + w[2] * in->u1 + w[3] * in->u2 + w[4];
    sample(y->y, normal(mean, p->noise));
}
"""


def exact_maxima(desk: Desk) -> Iterator[Finding]:
    first = "normal(1120, sqrt(exp(p->log_noise_variance)))"
    desk.write("diffuse.c", desk.read("nile.c").replace("normal(1100, 200)", first))
    desk.write("diffuse.csv", desk.read("nile.csv").replace("1871,1120", "1871,"))
    diffuse = {"model": "diffuse.c", "data": "diffuse.csv", "fit.method": "direct"}
    known = {"log_noise_variance": math.log(15098.5), "log_drift_variance": math.log(1469.18)}
    yield from maximum(desk, "nile", diffuse, known, -632.5456251)

    rows = list(csv.DictReader(desk.read("tanks_train.csv").splitlines()))
    lagged = [
        f"{now['y']},{last['y']},{before['y']},{last['u']},{before['u']}\n"
        for before, last, now in zip(rows, rows[1:], rows[2:], strict=False)
    ]
    desk.write("tanks.csv", "".join(["y,y1,y2,u1,u2\n", *lagged]))
    desk.write("tanks.c", TANKS)
    desk.write("tanks.yaml", "{model: tanks.c, data: tanks.csv, fit: {method: direct}}")
    priors = {"priors": '{weight: "normal(0, 1)", noise: "lognormal(0, 1)"}'}
    weights = [1.663172, -0.667915, -0.087529, 0.111166, -0.040181]
    known = {f"weight[{index}]": weight for index, weight in enumerate(weights)}
    yield from maximum(desk, "tanks", priors, known, math.nan)


PARTS: dict[str, Callable[[Desk], Iterator[Finding]]] = {
    part.__name__: part for part in (likelihoods, posteriors, maxima, exact_maxima)
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("only", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        gather_models(given.data, Path(folder))
        for name in given.only or PARTS:
            for what, found, known, tolerance in PARTS[name](Desk(given.nestor, Path(folder))):
                met = verdict(abs(found - known) <= tolerance)
                print(
                    f"{what:52} {found:12.4f} {known:12.4f} +- {tolerance:<8.2g} {met}", flush=True
                )


if __name__ == "__main__":
    main()
