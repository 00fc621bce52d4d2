"""The filters for where the bootstrap one fails, against Kalman's answers and quadrature."""

import itertools
import re

import numpy as np
import pytest
from scipy import stats

from harness import (
    WRITTEN,
    assert_close,
    assert_estimate,
    assert_same_result,
    dataset,
    edit,
    fails,
    nestor,
    refuses,
    stop_early,
    summary,
    table,
    write,
)
from harness.reference import forward_backward, grid_filter, kalman
from harness.state_space import assert_log_likelihood, assert_moments, glider, keep_rows, nile


def run_filter(run, method, status=0, **settings):
    """Replaces the run file's section `filter`, and writes METHOD.h5."""
    section = ", ".join(f"{key}: {value}" for key, value in settings.items())
    return summary(
        f"filter {run} --force -o {method}.h5 --set 'filter={{method: {method}, {section}}}'",
        status=status,
    )


def replicate_variance(path, name="log_likelihood"):
    return dataset(path, f"replicates/{name}").var(ddof=1)


def columns(path, prefix):
    return np.column_stack([v for name, v in table(path).items() if name.startswith(prefix)])


def tracking_error(path, truth):
    """The rms error of the last half of the means."""
    return np.sqrt(np.mean((dataset(path, "states/mean") - truth)[len(truth) // 2 :] ** 2))


def bimodal():
    """The exact filters of the example's two independent values, after cutting it to 20 rows."""
    keep_rows("bimodal.csv", 20)
    sd = 0.316227766
    return [
        grid_filter(
            squares,
            np.linspace(-7, 7, 701),
            stats.norm(0, np.hypot(0.9, 2 * sd)).pdf,
            lambda now, following: stats.norm.pdf(following, 0.9 * now, 2 * sd),
            lambda now, square: stats.norm.pdf(square, now**2, sd),
        )
        for squares in columns("bimodal.csv", "square").T
    ]


@pytest.mark.parametrize(
    ("method", "max_stderr"),
    [
        ("bootstrap", 0.03),
        ("guided", 0.03),
        ("adapted", 0.03),
        ("twisted", 0.002),
        ("nested", 0.03),
        ("marginal", 0.03),
        ("enkf", 0.015),
    ],
)
def test_every_filter_finds_kalmans_answer(method, max_stderr):
    result = run_filter(
        "glider.yaml", method, replicates=64, particles=1024, forecast=2, linear="[climb, gained]"
    )
    exact = glider(forecast=2)
    assert_log_likelihood(result, exact.log_likelihood, max_stderr=max_stderr)
    assert_moments(f"{method}.h5", exact.mean, exact.sd, 0.035)


@pytest.mark.parametrize(
    ("method", "max_stderr"),
    [
        ("guided", 0.02),
        ("auxiliary", 0.02),
        ("twisted", 0.0006),
        ("nested", 0.02),
        ("marginal", 0.025),
    ],
)
def test_few_particles_leave_no_bias(method, max_stderr):
    result = run_filter(
        "glider.yaml", method, replicates=8000, particles=16, quantiles=[], linear="[climb, gained]"
    )
    assert_log_likelihood(result, glider().log_likelihood, max_stderr=max_stderr)


def test_even_weights_do_not_hide_a_collapse():
    edit("glider.csv", "6,a,0.3,9.2", "6,a,0.3,39.2")
    assert run_filter("glider.yaml", "adapted", status=3)["least_ess"] < 5


@pytest.mark.parametrize("method", ["guided", "auxiliary"])
def test_guides_that_are_only_rough_stay_unbiased(method):
    exact = sum(value.log_likelihood for value in bimodal())
    result = run_filter("bimodal.yaml", method, particles=2048, replicates=256, quantiles=[])
    assert_log_likelihood(result, exact, max_stderr=0.04)


def test_sharp_data_are_followed_by_the_adapted_filter():
    for method, status in ("adapted", 0), ("bootstrap", 3):
        run_filter("predators.yaml", method, status, particles=512, replicates=64, quantiles=[])
    assert 0 < replicate_variance("adapted.h5") < replicate_variance("bootstrap.h5") / 100


@pytest.mark.slow
def test_sharp_data_are_fitted_with_the_adapted_filter():
    keep_rows("predators.csv", 30)
    result = summary(
        "fit predators.yaml --set fit.particles=256 --set fit.inner_particles=64 --set fit.paths=4"
    )
    assert (result["filter"], result["converged"]) == ("adapted", True)
    growth, swing = result["parameters"]["growth"], result["parameters"]["swing_sd"]
    assert_estimate(growth["estimate"], growth["sd"], 2, max_stderr=0.5)
    assert_estimate(swing["estimate"], swing["sd"], 0.2, max_stderr=0.05)


def test_twists_take_the_daxs_crash_in_their_stride():
    exact = grid_filter(
        table("dax.csv")["ret"],
        np.linspace(-7, 7, 281),
        stats.norm(-0.25, 0.21 / np.sqrt(1 - 0.96**2)).pdf,
        lambda now, following: stats.norm.pdf(following, -0.25 + 0.96 * (now + 0.25), 0.21),
        lambda now, ret: stats.norm.pdf(ret, 0, np.exp(now / 2)),
    )
    result = summary("filter volatility-twisted.yaml --set filter.particles=256")
    assert result["twisted"] is True
    assert_log_likelihood(result, exact.log_likelihood, max_stderr=0.06)


# A normal twist suits a lognormal state badly. On its logarithm the model is linear.
def test_wild_twists_do_no_harm():
    write(
        "growth.c",
        """
        #include <nestor/model.h>
        STATE(size);
        OBSERVATION(seen);
        INITIAL { sample(x->size, lognormal(0, 1)); }
        TRANSITION { sample(next->size, lognormal(0.9 * log(x->size), 0.7)); }
        OBSERVE { sample(y->seen, lognormal(log(x->size), 0.3)); }
        """,
    )
    write("growth.csv", "t,seen\n0,1.2\n1,3.1\n2,0.9\n3,0.2\n4,0.15\n5,1.6\n")
    write("growth.yaml", "{model: growth.c, data: growth.csv}")
    logarithms = np.log(table("growth.csv")["seen"])
    exact = kalman(logarithms, (0, 1), (0.9, 0, 0.7**2), (1, 0.3**2)).log_likelihood
    results = [
        run_filter(f"growth.yaml --seed {s}", "twisted", replicates=32) for s in range(1, 13)
    ]
    estimates = [result["log_likelihood"] for result in results]
    assert_close(estimates, exact - logarithms.sum(), 0.1)
    assert_close(np.median(estimates), exact - logarithms.sum(), 0.01)


def test_twists_that_make_exp_overflow_are_survived():
    result = run_filter("predators.yaml --seed 1", "twisted", WRITTEN, particles=64, replicates=1)
    assert np.isfinite(result["log_likelihood"])
    assert "invalid" not in result


@pytest.mark.slow
def test_marginalising_the_speeds_helps_on_terrain():
    sizes = {"particles": 2048, "replicates": 200, "quantiles": []}
    marginal = run_filter(
        "terrain-marginal.yaml", "marginal", linear="[east_speed, north_speed]", **sizes
    )
    bootstrap = run_filter("terrain-marginal.yaml", "bootstrap", **sizes)
    stderr = np.hypot(marginal["stderr"], bootstrap["stderr"])
    assert_estimate(marginal["log_likelihood"], stderr, bootstrap["log_likelihood"], max_stderr=0.2)
    assert replicate_variance("marginal.h5") < replicate_variance("bootstrap.h5") / 2


def chain():
    """The exact filter of the example, after cutting it to 4 rows."""
    keep_rows("chain.csv", 4)
    identity = np.eye(100)
    downstream = np.linalg.inv(identity - 0.4 * np.eye(100, k=-1))
    noise = downstream @ downstream.T
    return kalman(
        columns("chain.csv", "reading"),
        (np.zeros(100), noise),
        (0.5 * downstream, 0, noise),
        (identity, 0.25**2 * identity),
    )


@pytest.mark.parametrize("run", ["chain", "chain-divided"])
@pytest.mark.slow
def test_a_chain_of_100_is_followed(run):
    exact = chain()
    result = summary(f"filter {run}.yaml")
    assert_log_likelihood(result, exact.log_likelihood, max_stderr=0.3, slack=0.1)
    assert_moments(f"{run}.filter.h5", exact.mean, exact.sd, 0.25)


@pytest.mark.slow
def test_on_a_chain_of_100_kalman_is_exact_and_the_bootstrap_filter_collapses():
    exact = chain().log_likelihood
    assert_close(run_filter("chain.yaml", "kalman")["log_likelihood"], exact, 1e-7)
    assert run_filter("chain.yaml", "bootstrap", status=3)["log_likelihood"] < exact - 1000


@pytest.mark.parametrize(("method", "inner"), [("nested", 64), ("divide_and_conquer", 256)])
def test_nested_filters_are_unbiased_on_a_lattice(method, inner):
    readings = np.round(1.5 * np.sin(7 * np.arange(1, 4)[:, None] + np.arange(16) ** 2), 2)
    header = ",".join(["t", *(f"reading[{i}]" for i in range(16))])
    np.savetxt("lattice.csv", np.c_[1:4, readings], "%g", ",", header=header, comments="")
    write("lattice.yaml", "{model: lattice.c, data: lattice.csv}")

    same, following = np.eye(4), np.roll(np.eye(4), 1, axis=1)
    around = np.kron(following + following.T, same) + np.kron(same, following + following.T)
    earlier = np.kron(np.eye(4, k=1), same) + np.kron(same, np.eye(4, k=-1))
    spread = np.linalg.inv(np.eye(16) - 0.2 * earlier)
    exact = kalman(
        readings,
        (np.zeros(16), np.eye(16)),
        (0.15 * spread @ around, 0, spread @ spread.T),
        (np.kron(same, same + 0.2 * following), 0.5**2 * np.eye(16)),
    )
    result = run_filter(
        "lattice.yaml",
        method,
        WRITTEN,
        particles=32,
        inner_particles=inner,
        replicates=200,
        quantiles=[],
    )
    assert_log_likelihood(result, exact.log_likelihood, max_stderr=0.2)


def test_the_nested_filter_is_unbiased_on_counts():
    write(
        "flocks.csv",
        "t,losses[0],losses[1],losses[2]\n0,0,1,2\n1,4,0,1\n2,6,3,0\n3,2,7,4\n4,0,5,6\n",
    )
    write("flocks.yaml", "{model: contagion.c, data: flocks.csv}")
    sick = np.array(list(itertools.product([0, 1], repeat=3)))
    exposed = np.pad(sick[:, :-1], ((0, 0), (1, 0)))
    exact = forward_backward(
        sick,
        stats.bernoulli.pmf(sick, 0.3).prod(-1),
        stats.bernoulli.pmf(sick, np.where(sick[:, None], 0.8, 0.1 + 0.5 * exposed)).prod(-1),
        stats.poisson.pmf(columns("flocks.csv", "losses")[:, None], 1 + 4 * sick).prod(-1),
    )
    result = run_filter("flocks.yaml", "nested", particles=16, replicates=2000)
    assert_log_likelihood(result, exact.log_likelihood, max_stderr=0.02)

    refuses(
        "^contagion.c:9: this noise in INITIAL is neither normal.*Use nested",
        "filter flocks.yaml --set filter.method=divide_and_conquer",
    )
    edit("flocks.csv", "2,6,3,0", "2,6,-3,0")
    result = run_filter("flocks.yaml", "nested", 3, particles=16, replicates=2)
    assert (result["log_likelihood"], result["lost"]["line"]) == (None, 4)


@pytest.mark.slow
def test_a_small_ensemble_tracks_lorenz_96_only_if_localised():
    truth = columns("lorenz96.csv", "wind")
    nestor("filter lorenz96.yaml -o local.h5")
    assert tracking_error("local.h5", truth) < 0.4
    nestor("filter lorenz96.yaml --set filter.localisation=0 -o global.h5")
    assert tracking_error("global.h5", truth) > 1


# A sensor's offset, of which the data say nothing; and a shock that all sites share.
def test_an_ensembles_defaults_keep_what_is_unseen_and_what_is_shared():
    write(
        "shared.c",
        """
        #include <nestor/model.h>
        STATE(offset, shock, site[12]);
        OBSERVATION(reading[12]);
        INITIAL { sample(x->offset, normal(0, 1)); }
        TRANSITION {
            sample(next->shock, normal(0, 1));
            for (int i = 0; i < 12; i++)
                sample(next->site[i], normal(0.5 * x->site[i] + next->shock, 0.3));
        }
        OBSERVE {
            for (int i = 0; i < 12; i++)
                sample(y->reading[i], normal(x->site[i], 0.5));
        }
        """,
    )
    write("shared.yaml", "{model: shared.c, time: {horizon: 400}}")
    nestor("simulate shared.yaml")
    done = nestor(
        "filter shared.yaml --set data=shared.simulate.csv"
        " --set 'filter={method: enkf, particles: 48}'"
    )
    assert re.search("(?m)^localised", done.stdout)
    offset_sd, shock_sd = dataset("shared.filter.h5", "states/sd")[-1, :2]
    assert 0.7 < offset_sd < 1.5
    assert 0.1 < shock_sd < 0.4


@pytest.mark.parametrize(("reading_sd", "tolerance"), [(0.5, 0.2), (1e-4, 0.3)])
def test_transport_finds_kalmans_answer(reading_sd, tolerance):
    run = f"glider.yaml --set parameters.reading_sd={reading_sd}"
    assert run_filter(run, "transport", particles=8192)["log_likelihood"] is None
    exact = glider(reading_sd=reading_sd)
    assert_moments("transport.h5", exact.mean, exact.sd, tolerance)


# By symmetry each quadrant has a quarter of the 1,024 members.
def test_transport_keeps_every_mode():
    sd = [value.sd[-1, 0] for value in bimodal()]
    nestor("filter bimodal.yaml")
    assert_close(dataset("bimodal.filter.h5", "states/sd")[-1], sd, 0.1)
    members = dataset("bimodal.filter.h5", "sample/states")[-1]
    assert np.bincount((members > 0) @ [1, 2], minlength=4).min() > 150


@pytest.mark.sanitized
@pytest.mark.parametrize("method", ["transport", "enkf"])
def test_sensors_that_have_no_density_are_only_simulated(method):
    keep_rows("lorenz63.csv", 60)
    data = table("lorenz63.csv")
    truth = np.column_stack([data["flow"], data["contrast"], data["distortion"]])
    run_filter("lorenz63.yaml", method, iterations=16)
    assert tracking_error(f"{method}.h5", truth) < 2


def test_a_bad_number_in_a_simulated_sensor_names_its_line():
    fails(
        r"^lorenz63.c:26: invalid arguments in student_t\(4, 0, -1\)",
        "filter lorenz63.yaml --set parameters.reading_sd=-1",
    )


@pytest.mark.parametrize(
    ("model", "name", "value", "max_stderr"),
    [(nile, "log_drift_variance", 7.4, 0.06), (glider, "gusts", 0.72, 0.02)],
)
def test_coupled_filters_give_a_difference_sharply(model, name, value, max_stderr):
    result = summary(
        f"filter {model.__name__}.yaml -o pair.h5 --set",
        f"filter={{against: {{{name}: {value}}}, particles: 512, replicates: 200, quantiles: []}}",
    )
    assert result["method"] == "coupled"
    exact, other = model().log_likelihood, model(**{name: value}).log_likelihood
    assert_log_likelihood(result, exact, max_stderr=max_stderr)
    difference = result["difference"]
    assert_estimate(difference["mean"], difference["stderr"], other - exact, max_stderr=0.005)
    # Independent filters would have twice the variance of one.
    assert replicate_variance("pair.h5", "difference") < 2 * replicate_variance("pair.h5") / 10


# With 16 particles and 5 iterations, the chains alone would be far off.
@pytest.mark.parametrize(
    ("sizes", "max_stderr"), [("", 3), ("particles: 16, iterations: 5, replicates: 300", 70)]
)
def test_the_unbiased_smoother_covers_the_exact_means(sizes, max_stderr):
    nestor(
        f"smooth nile-unbiased.yaml -o out.h5 --set 'smooth={{method: unbiased, {sizes}}}'",
        status=WRITTEN,
    )
    mean, stderr = dataset("out.h5", "states/mean"), dataset("out.h5", "states/mean_stderr")
    exact = nile().smooth_mean
    assert_estimate(mean, stderr, exact, max_stderr=max_stderr, slack=0.5 * stderr)
    z = np.abs(mean - exact) / stderr
    assert (z < 1.96).sum() >= 85
    assert (z > 1).sum() >= 10


@pytest.mark.parametrize(
    ("method", "stops"),
    [
        ("twisted", 4),
        ("marginal", 1),
        ("coupled", 1),
        ("enkf", 4),
        ("transport", 4),
        ("unbiased", 4),
    ],
)
def test_every_method_has_the_same_bits_on_any_ranks_and_after_a_stop(method, stops):
    run = (
        f"filter glider.yaml --set islands.size=32 --set 'filter={{method: {method}, particles: 96,"
        " replicates: 2, iterations: 2, keep_sample: true, localisation: 1, against: {gusts: 1},"
        " linear: [climb, gained]}'"
    )
    if method == "unbiased":
        run = "smooth nile-unbiased.yaml --set smooth.replicates=5 --set smooth.iterations=4"
    status = nestor(f"{run} --threads 1 -o one.h5", status=WRITTEN).returncode
    for _ in range(stops):
        stop_early(f"{run} -o many.h5")
    nestor(f"{run} -o many.h5", ranks=4, status=status)
    assert_same_result("one.h5", "many.h5")


REFUSALS = {
    "glider.yaml --set filter.method=divide_and_conquer": (
        "^glider.c:16: .*'gained' has no noise of its own.*Use nested"
    ),
    "glider.yaml --set filter.against.gust=1": (
        "'gust' must be a field of the model's PARAMS.*'gusts'"
    ),
    "glider.yaml --set filter.method=coupled": "need a second set of parameters",
    "bimodal.yaml --set filter.method=adapted": (
        "^bimodal.c:20: .*cannot be fully adapted. Use auxiliary"
    ),
    "terrain-marginal.yaml --set filter.linear=east": (
        "^terrain.c:29: OBSERVE is not linear in the fields of filter.linear"
    ),
    "terrain-marginal.yaml --set filter.linear=east_sped": (
        "'east_sped' is not a field of the model's STATE; did you mean 'east_speed'"
    ),
    "terrain.yaml --set filter.method=marginal": "marginal needs filter.linear",
    "chain.yaml --set filter.method=guided": "guided takes at most 32 values in STATE",
    "lorenz63.yaml --set filter.method=bootstrap": (
        "^lorenz63.c:26: OBSERVE draws.*enkf and transport need only to simulate"
    ),
    "theophylline.yaml --set priors={} --set filter.method=enkf"
    " --set 'parameters={dose: 4, elimination: 0.1, absorption: 1, clearance: 0.1, noise: 1}'": (
        "enkf is for a hidden state, and theophylline.c has no STATE"
    ),
}


@pytest.mark.parametrize("run", REFUSALS)
def test_a_method_that_does_not_suit_the_model_is_refused(run):
    refuses(REFUSALS[run], f"filter {run}")
