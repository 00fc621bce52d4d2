"""Which runs count as the same run, and so resume from a checkpoint."""

import re
from pathlib import Path

from harness import WRITTEN, dataset, nestor, refuses, stop_early, write
from harness.stored import replace_text


def test_a_key_that_is_added_makes_another_run():
    write("short.csv", "".join(Path("nile.csv").read_text().splitlines(keepends=True)[:31]))
    run = (
        "fit nile.yaml --set data=short.csv --set 'parameters={log_drift_variance: 7}'"
        " --set 'fit={method: pmmh, particles: 64, warmup: 20, paths: 0, iterations: 20}'"
    )
    start = "--set parameters.log_noise_variance=9"
    stop_early(run)
    refuses("parameters.log_noise_variance was unset and is now 9", f"{run} {start}")
    refuses("time.start was unset and is now 1860", f"{run} --set time.start=1860")
    nestor(run, status=WRITTEN)
    refuses("nile.fit.h5: this file exists", f"{run} {start} --set fit.iterations=40")


def test_the_size_of_an_island_is_nothing_to_a_kalman_filter():
    stop_early("filter nile.yaml -o out.h5")
    settings = dataset("out.h5.checkpoint", "/settings").decode()
    other, count = re.subn(r"(?m)^  size: .*", "  size: 48", settings)
    assert count == 1
    replace_text("out.h5.checkpoint", "/settings", other)
    assert "resuming" in nestor("filter nile.yaml -o out.h5").stderr
