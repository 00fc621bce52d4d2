"""Which runs count as the same run, and so resume from a checkpoint."""

from pathlib import Path

from harness import WRITTEN, nestor, refuses, stop_early, write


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
