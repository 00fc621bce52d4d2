"""The information against the step that `evaluate` stores, against closed forms."""

import h5py
import numpy as np
import pytest
from scipy import special

from harness import assert_close, assert_same_result, dataset, nestor, summary, write


def write_design(model, priors, horizon=12):
    """Under `prbs` the action is -1 or 1, which the models' information does not depend on."""
    write("m.c", f"#include <nestor/model.h>\nACTION(sign);\n{model}\n")
    write(
        "m.yaml",
        f"""
        model: m.c
        priors: {{{", ".join(f'{name}: "normal(0, 1)"' for name in priors)}}}
        actions: {{sign: [-1, 1]}}
        time: {{horizon: {horizon}}}
        train: {{objective: information}}
        evaluate: {{baselines: [prbs], episodes: 2048, contrasts: 0}}
        """,
    )


def assert_curve(run, exact, *, max_stderr, slack=0.02, name="prbs"):
    """`exact` takes a step. The slack allows for the looseness of a lower bound."""
    figures = summary(f"evaluate {run} -o out.h5")["baselines"][name]
    steps, mean, stderr = (
        dataset("out.h5", f"/baselines/{name}/{array}")
        for array in ("after_step", "information", "information_stderr")
    )
    assert len(steps) > 4
    assert steps[0] == 0
    assert np.all(np.diff(steps) > 0)
    assert stderr.max() < max_stderr
    assert_close(mean, [exact(int(step)) for step in steps], 4 * stderr + slack)
    assert_close(mean[-1], figures["lower"], relative=1e-6)


def test_the_curve_of_a_slope_is_right_beyond_twenty_nats():
    write_design(
        """
        PARAMS(slope);
        OBSERVATION(height);
        OBSERVE { sample(y->height, normal(p->slope * u->sign, 1e-9)); }
        """,
        ["slope"],
    )
    assert_curve("m.yaml", lambda step: 0.5 * np.log1p(step * 1e18), max_stderr=0.05)


def test_bisection_gains_the_capacity_of_the_channel_at_every_step():
    capacity = np.log(2) - special.entr(0.9) - special.entr(0.1)
    run = "bisection.yaml --set 'evaluate.baselines=[lookahead]'"
    assert_curve(run, lambda step: capacity * step, max_stderr=0.2, name="lookahead")


def test_the_curve_is_about_the_targets():
    write_design(
        """
        PARAMS(weight, tare);
        OBSERVATION(full, empty);
        OBSERVE {
            sample(y->full, normal(p->weight + p->tare, 0.1));
            sample(y->empty, normal(p->tare * u->sign, 1));
        }
        """,
        ["weight", "tare"],
    )

    def exact(step):
        precision = np.eye(2) + step * np.array([[100, 100], [100, 101]])
        return -0.5 * np.log(np.linalg.inv(precision)[0, 0])

    assert_curve("m.yaml --set 'train.targets=[weight]'", exact, max_stderr=0.06)


@pytest.mark.parametrize("noise", [0, 0.5])
def test_the_curve_with_a_hidden_state(noise):
    write_design(
        f"""
        PARAMS(drift);
        STATE(level);
        OBSERVATION(reading);
        TRANSITION {{ sample(next->level, normal(x->level + p->drift, {noise})); }}
        OBSERVE {{ sample(y->reading, normal(x->level, 1)); }}
        """,
        ["drift"],
        horizon=6,
    )

    def exact(step):
        time = np.arange(step + 1)
        covariance = np.eye(step + 1) + noise**2 * np.minimum.outer(time, time)
        return 0.5 * np.log1p(time @ np.linalg.solve(covariance, time))

    assert_curve("m.yaml", exact, max_stderr=0.15, slack=0.05)


def test_the_curve_counts_the_first_state_and_is_flat_after_an_ending():
    write_design(
        """
        PARAMS(mean);
        STATE(draw_of_mean);
        INITIAL { sample(x->draw_of_mean, normal(p->mean, 1)); }
        TRANSITION { sample(next->draw_of_mean, normal(p->mean * u->sign, 1)); }
        DONE { return t > 2.5; }
        """,
        ["mean"],
    )
    assert_curve("m.yaml", lambda step: 0.5 * np.log(2 + min(step, 3)), max_stderr=0.05)


def test_the_curve_has_the_same_bits_on_any_ranks():
    run = "evaluate bisection.yaml --set 'evaluate={episodes: 203, baselines: [random]}'"
    nestor(f"{run} --threads 1 -o one.h5")
    nestor(f"{run} -o three.h5", ranks=3)
    assert dataset("three.h5", "/baselines/random/information")[1] > 0
    assert_same_result("one.h5", "three.h5")


def test_too_few_episodes_give_no_curve():
    nestor("evaluate bisection.yaml --set 'evaluate={episodes: 63, baselines: [random]}'")
    with h5py.File("bisection.evaluate.h5") as file:
        assert "information" not in file["baselines/random"]
