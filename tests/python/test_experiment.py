"""Live experiments from Python: posteriors against closed forms, logs, and `nestor act`."""

import json
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import assert_close
from harness.python import with_package
from harness.stored import use_stored

# Resampling keeps the effective sample size above half of the particles.
PARTICLES = 4096
MANY = {"policy": {"lookahead": {"particles": PARTICLES}}}
STDERR = 1 / np.sqrt(PARTICLES / 2)  # of a mean, in posterior sds


def report(experiment):
    """What a line of `act --json` holds."""
    return {
        "step": experiment.step,
        "action": experiment.next(),
        "posterior": experiment.posterior,
        "outlier": experiment.outlier,
        "expected_information": experiment.expected_information,
    }


def condition(mean, covariance, design, observed, noise):
    """The Kalman update for observed = design @ x + normal(0, noise)."""
    gain = covariance @ design / (design @ covariance @ design + noise**2)
    return mean + gain * (observed - design @ mean), covariance - np.outer(
        gain, design @ covariance
    )


def assert_normal(posterior, names, mean, covariance):
    sd = np.sqrt(np.diag(covariance))
    found = {key: [posterior[name][key] for name in names] for key in posterior[names[0]]}
    assert_close(found["mean"], mean, 4 * STDERR * sd)
    assert_close(found["sd"], sd, 4 * STDERR * sd / np.sqrt(2))
    # A normal's 2.5% quantile has 2.67 times the standard error of its mean.
    ends = [mean - 1.96 * sd, mean + 1.96 * sd]
    assert_close([found["low"], found["high"]], ends, 4 * 2.67 * STDERR * sd)


@with_package
def test_an_experiment_answers_as_act_does_past_its_horizon_and_after_a_reset(nestor):
    outcomes = [{"above": step % 3 > 0} for step in range(24)]
    lines = "".join(json.dumps({"observed": observed}) + "\n" for observed in [{}, *outcomes])
    printed = harness.nestor("act bisection.yaml --json", stdin=lines).stdout.splitlines()
    experiment = nestor.Experiment("bisection.yaml")
    assert experiment.horizon < len(outcomes)
    for _ in range(2):
        reports = [report(experiment)]
        for observed in outcomes:
            experiment.observe(observed, applied=experiment.next())
            reports.append(report(experiment))
        assert reports == list(map(json.loads, printed))
        experiment.reset()


@with_package
def test_a_dicts_posterior_is_the_conjugate_one_under_the_actions_applied(nestor):
    import pandas as pd

    run = {
        "model": Path("line.c").read_text(),
        "priors": {"intercept": "normal(0, 1)", "slope": "normal(0, 1)"},
        "actions": {"place": [-1, 1]},
        "time": {"horizon": 8},
    }
    experiment = nestor.Experiment(run, parameters={"noise": 0.5}, train=MANY, threads=1)
    mean, covariance = np.zeros(2), np.eye(2)
    for place, height in (0.2, 0.9), (None, -0.4), (3.0, 2.5), (None, None):
        design = np.array([1, place or experiment.next()["place"]])
        experiment.observe(pd.Series({"height": height}), applied=pd.Series({"place": place}))
        if height is not None:
            mean, covariance = condition(mean, covariance, design, height, 0.5)
        assert_normal(experiment.posterior, ("intercept", "slope"), mean, covariance)


@with_package
def test_a_hidden_state_is_filtered_as_by_kalman(nestor):
    experiment = nestor.Experiment("tank.yaml", train=MANY)
    mean, covariance = np.zeros(3), np.diag([1.0, 1.0, 0.0])
    for inflow, gauge in (1.0, 0.7), (0.0, 0.2), (0.5, 1.1):
        experiment.observe({"gauge": gauge}, applied={"inflow": inflow})
        transition = np.array([[1, 0, 0], [0, 1, 0], [inflow, 0, 0.8]])
        predicted = transition @ covariance @ transition.T + np.diag([0, 0, 0.3**2])
        mean, covariance = condition(transition @ mean, predicted, np.array([0, 1, 1]), gauge, 0.5)
    assert_normal(experiment.posterior, ("gain", "bias", "level"), mean, covariance)


@with_package
def test_choices_have_names_and_a_log_resumes_once_it_is_closed(nestor):
    with nestor.Experiment("tiger.yaml", log="log.csv") as first:
        assert first.next() == {"choice": "listen"}
        with pytest.raises(nestor.InputError, match="'wait' is not a choice"):
            first.observe({"heard_right": 1}, applied={"choice": "wait"})
        first.observe({"heard_right": 1}, applied={"choice": "left"})
        for _ in range(3):
            first.observe({"heard_right": 0}, applied={"choice": "listen"})
        last = first.step, first.next(), first.posterior
        assert first.step == 5
        assert np.isnan(first.expected_information)
        with pytest.raises(nestor.InputError, match="another experiment"):
            nestor.Experiment("tiger.yaml", log="log.csv")
    with pytest.raises(nestor.InputError, match="closed"):
        first.next()
    second = nestor.Experiment("tiger.yaml", log=Path("log.csv"))
    assert (second.step, second.next(), second.posterior) == last
    choices = [line.split(",")[-1] for line in Path("log.csv").read_text().splitlines()]
    assert choices == ["choice", "left", "listen", "listen", "listen", second.next()["choice"]]


@with_package
def test_an_experiment_whose_log_cannot_be_written_goes_no_further(nestor):
    experiment = nestor.Experiment("bisection.yaml", log="log.csv")
    experiment.observe({"above": 1})
    last = report(experiment)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("log.csv").stat().st_size, limits[1]))
    with pytest.raises(nestor.NestorError, match="cannot write"):
        experiment.observe({"above": 0})
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(nestor.InputError, match="closed"):
        experiment.observe({"above": 0})
    assert report(nestor.Experiment("bisection.yaml", log="log.csv")) == last


@with_package
def test_a_stored_policy_chooses_once_the_start_is_observed(nestor):
    use_stored(2)
    experiment = nestor.Experiment("lever.yaml", policy="lever.policy.h5")
    for early in experiment.next, lambda: experiment.posterior:
        with pytest.raises(nestor.InputError, match="observed before its first action"):
            early()
    printed = harness.nestor("act lever.policy.h5 --run lever.yaml", stdin="2\n2.9\n1.8\n").stdout
    for place, push in zip((2, 2.9, 1.8), printed.split(), strict=True):
        experiment.observe({"place": place})
        assert_close(experiment.next()["push"], float(push), 1e-6)


@with_package
def test_bad_input_raises_and_changes_nothing(nestor):
    clean, tried = (nestor.Experiment("source-location.yaml") for _ in range(2))
    good = {"log_intensity": 0.5}
    for observed, applied, message in [
        ({"intensity": 1}, None, "no observed field 'intensity'"),
        ({"log_intensity": "high"}, None, "must be a number"),
        ({"log_intensity": [1, 2]}, None, "must be a number"),
        ({"log_intensity": np.inf}, {"probe": [5, 5]}, "infinite"),
        (0.5, None, "by name"),
        (good, {"prob": 1}, "no action 'prob'"),
        (good, {"probe": [1]}, "2 elements"),
        (good, {"probe": [1, "north"]}, "'north'"),
        (good, {"probe": [1, np.inf]}, "cannot have been"),
    ]:
        with pytest.raises(nestor.InputError, match=message):
            tried.observe(observed, applied)
    clean.observe(good, applied={"probe[0]": 0.25, "probe[1]": -1})
    tried.observe(good, applied={"probe": np.array([0.25, -1])})
    assert report(tried) == report(clean)
