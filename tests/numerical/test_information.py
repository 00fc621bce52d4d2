"""`evaluate` against closed forms."""

import numpy as np
from scipy import stats

from harness import assert_close, assert_estimate, summary, write
from harness.policies import assert_mean, baseline, gap

LINEAR_PENDULUM = "linear-pendulum.yaml --set evaluate.episodes=1024 --set evaluate.contrasts=512"


# The references are E[1/2 log det(I + prior covariance x Fisher information)], good to 0.001.
def test_random_and_prbs_designs_on_the_linear_pendulum():
    result = summary(f"evaluate {LINEAR_PENDULUM} --set 'evaluate.baselines=[random, prbs]'")
    for name, exact in ("random", 1.4163), ("prbs", 2.2814):
        figures = result["baselines"][name]
        assert_mean(figures, exact, max_stderr=0.015, slack=0.002)
        assert 0 <= figures["upper"] - figures["lower"] < 0.002
    random = result["baselines"]["random"]
    assert random["spce"] <= random["snmc"]
    assert_estimate(random["spce"], random["spce_stderr"], 1.4163, max_stderr=0.06)


def test_a_constant_design_on_the_linear_pendulum():
    figures = baseline("random", f"{LINEAR_PENDULUM} --set 'actions.torque=[1, 1]'")
    assert_mean(figures, 2.5875, max_stderr=0.01, slack=0.002)


# The noise has the variance 1.25e-11, and n of the 8 heights are taken at +1.
def test_bounds_stay_tight_where_spce_saturates():
    figures = baseline(
        "prbs",
        "line.yaml --set parameters.noise=3.5355339e-6"
        " --set evaluate.episodes=1024 --set evaluate.contrasts=99",
    )
    n = np.arange(9)
    exact = stats.binom.pmf(n, 8, 0.5) @ np.log((1 + 16e10 * n) * (1 + 16e10 * (8 - n))) / 2
    assert_mean(figures, exact, max_stderr=0.06)
    assert gap(figures) < 0.01
    assert_close(figures["spce"], np.log(100), 1e-6)


# Each outcome gives 1/2 log(1 + 1e6), less log 2 for the hidden sign.
def test_bounds_stay_tight_with_two_modes():
    figures = baseline("random", "mirror.yaml --set evaluate.episodes=4096")
    assert_mean(figures, np.log(1e6 / 2), max_stderr=0.002, slack=0.005)
    assert gap(figures) < 0.02


# Those that are found and those that are missed are independent Poisson counts.
def test_a_count_as_the_unknown():
    figures = baseline("random", "survey.yaml --set evaluate.episodes=2048")
    assert_mean(figures, stats.poisson(30).entropy() - stats.poisson(3).entropy(), max_stderr=0.007)


def test_the_first_state_counts_as_an_outcome():
    write(
        "start.c",
        """
        #include <nestor/model.h>
        PARAMS(origin);
        STATE(place);
        ACTION(push);
        INITIAL { sample(x->place, normal(p->origin, 0.1)); }
        TRANSITION { sample(next->place, normal(x->place + u->push, 1)); }
        """,
    )
    write(
        "start.yaml",
        """
        model: start.c
        priors: {origin: "normal(0, 1)"}
        actions: {push: [0, 1]}
        time: {horizon: 2}
        """,
    )
    result = summary("train start.yaml --set train.iterations=5 --set evaluate.episodes=512")
    assert_mean(result["policy"], np.log(101) / 2, max_stderr=0.0025, slack=0.001)


# Six steps of size 2 give 1/2 log(1 + 24) about each of the three gains.
def test_arrays_and_fields_read_before_their_sample_score_rightly():
    write(
        "walk.c",
        """
        #include <nestor/model.h>
        PARAMS(gain[3]);
        STATE(level[3], total);
        ACTION(push);
        TRANSITION {
            next->total = 0;
            for (int i = 0; i < 3; i++) {
                next->level[i] += p->gain[i] * u->push;
                sample(next->level[i], normal(next->level[i], 1));
                next->total += next->level[i];
            }
        }
        """,
    )
    write(
        "walk.yaml",
        """
        model: walk.c
        priors: {gain: "normal(0, 1)"}
        actions: {push: [-2, 2]}
        time: {horizon: 6}
        """,
    )
    figures = baseline("prbs", "walk.yaml --set evaluate.episodes=512")
    assert_mean(figures, 1.5 * np.log(25), max_stderr=0.004, slack=0.001)


# The posterior is flat over what n readings leave of a width w, so for a flat prior of width 1 the
# information is log(1 / w) + (1/2 + ... + 1/n), and under 0.01 more from the prior's ends.
def test_the_upper_bound_stays_near_where_no_sampler_finds_the_posterior():
    write(
        "needle.c",
        """
        #include <nestor/model.h>
        PARAMS(place);
        ACTION(unused);
        OBSERVATION(reading);
        OBSERVE { sample(y->reading, uniform(p->place - 5e-9, p->place + 5e-9)); }
        """,
    )
    write(
        "needle.yaml",
        """
        model: needle.c
        priors: {place: "uniform(0, 1)"}
        actions: {unused: [0, 1]}
        time: {horizon: 1}
        evaluate: {episodes: 64, contrasts: 0, samples: 2048}
        """,
    )
    figures = baseline("random", "needle.yaml")
    exact = np.log(1e8)
    assert figures["lower"] < exact - 5
    # Each episode pays one nat, and at least a thirtieth of its samples have a scale that suits.
    assert figures["upper_stderr"] < 0.15
    assert exact < figures["upper"] < exact + 1 + np.log(30)


def test_bounds_stay_tight_when_the_noise_has_edges():
    write(
        "edges.c",
        """
        #include <nestor/model.h>
        PARAMS(place[2]);
        ACTION(unused);
        OBSERVATION(reading[2]);
        OBSERVE {
            for (int i = 0; i < 2; i++)
                sample(y->reading[i], uniform(p->place[i] - 0.1, p->place[i] + 0.1));
        }
        """,
    )
    write(
        "edges.yaml",
        """
        model: edges.c
        priors: {place: "uniform(0, 1)"}
        actions: {unused: [0, 1]}
        time: {horizon: 100}
        evaluate: {episodes: 256, contrasts: 0, samples: 2048}
        """,
    )
    exact = 2 * (np.log(5) + np.sum(1 / np.arange(2, 101)))
    assert_mean(baseline("random", "edges.yaml"), exact, max_stderr=0.13, slack=0.02)


# A total that one catch has ruled out gives a later catch a negative n, which is not the model's
# fault. In the end all are caught, so the information is the prior's entropy.
def test_parameters_that_are_ruled_out_may_be_invalid_later():
    write(
        "removal.c",
        """
        #include <nestor/model.h>
        PARAMS(total);
        STATE(removed, caught);
        ACTION(effort);
        TRANSITION {
            sample(next->caught, binomial(p->total - x->removed, u->effort));
            next->removed += next->caught;
        }
        """,
    )
    write(
        "removal.yaml",
        """
        model: removal.c
        priors: {total: poisson(30)}
        actions: {effort: [0.9, 0.9]}
        time: {horizon: 9}
        """,
    )
    figures = baseline("random", "removal.yaml --set evaluate.episodes=512")
    assert_mean(figures, stats.poisson(30).entropy(), max_stderr=0.015)
