"""Comparisons that a NaN, a null or an empty array cannot pass."""

import subprocess

import numpy as np


def assert_close(actual, expected, tolerance=0.0, *, relative=0.0):
    """`expected` and `tolerance` may be arrays, which must broadcast to the shape of `actual`."""
    actual = np.asarray(actual, dtype=float)
    expected = np.broadcast_to(np.asarray(expected, dtype=float), actual.shape)
    allowed = np.broadcast_to(tolerance + relative * np.abs(expected), actual.shape)
    assert actual.size > 0, "there is nothing to compare"
    assert np.isfinite([actual, expected, allowed]).all(), f"not finite: {actual}, {expected}"
    excess = np.abs(actual - expected) - allowed
    worst = np.unravel_index(excess.argmax(), actual.shape)
    assert excess[worst] <= 0, (
        f"{actual[worst]:.12g} is not {expected[worst]:.12g} +- {allowed[worst]:.3g} at {worst}"
    )


def assert_estimate(value, stderr, expected, *, max_stderr, slack=0.0):
    """Allows four standard errors. The program reports those itself, so the test must cap them."""
    assert np.all(np.asarray(stderr, dtype=float) >= 0), f"the standard error is {stderr}"
    assert np.all(np.asarray(stderr) <= max_stderr), f"the standard error {stderr} > {max_stderr}"
    assert_close(value, expected, 4 * np.asarray(stderr) + slack)


def assert_same_result(first, second):
    """Two HDF5 files hold the same bits, apart from how long they took."""
    command = ["h5diff", "--exclude-path", "/timing", first, second]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
