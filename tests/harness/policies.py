"""Reads the figures that `train` and `evaluate` give for a policy or a baseline."""

from harness import assert_estimate, summary


def baseline(name, run):
    """Evaluates that one baseline."""
    return summary(f"evaluate {run} --force --set evaluate.baselines={name}")["baselines"][name]


def assert_mean(figures, expected, *, max_stderr, slack=0.0):
    assert_estimate(
        figures["mean"], figures["stderr"], expected, max_stderr=max_stderr, slack=slack
    )


def gap(figures):
    """Between the bounds on the information. Noise may make it a little negative."""
    return abs(figures["upper"] - figures["lower"])
