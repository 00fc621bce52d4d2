"""A seed gives the same bits however the work is shared out or interrupted."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    NETWORK,
    TINY,
    assert_same_result,
    command_line,
    edit,
    nestor,
    refuses,
    stop_early,
    summary,
)

# A checkpoint is written once a second, and this takes several.
LONG = (
    "pendulum.yaml --set train.trajectories=96 --set train.iterations=2000 --set time.horizon=20"
    " --set evaluate.episodes=64"
)


def interrupt(command, output, number, checkpoint=None):
    """Signals the run once it has written a new checkpoint. Returns its status and stderr."""

    def version():
        path = Path(checkpoint or f"{output}.checkpoint")
        return path.exists() and path.stat().st_mtime_ns

    earlier = version()
    line = command_line(f"{command} --threads 1 -o {output}")
    with subprocess.Popen(
        line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        while version() == earlier:
            assert run.poll() is None, f"the run ended before a checkpoint: {run.stderr.read()}"
            time.sleep(0.02)
        run.send_signal(number)
        stderr = run.communicate(timeout=600)[1]
    assert not Path(output).exists()
    return run.returncode, stderr


# Five islands, at a tempering that makes them resample.
def test_same_bits_on_any_ranks_and_threads():
    run = f"pendulum.yaml {TINY} --force --set train.tempering=20 --set time.horizon=20"
    trained = summary(f"train {run} --threads 1 -o alone.h5", NETWORK)
    alone = summary(f"evaluate {run} --threads 1 --policy alone.h5 -o alone-result.h5")
    for ranks, threads in (1, 2), (2, 1), (2, 2), (3, 1), (3, 2), (6, 1):
        own = f"{run} --threads {threads}"
        result = summary(f"train {own} -o shared.h5", NETWORK, ranks=ranks)
        assert (result["ranks"], result["threads"], result["device"]) == (ranks, threads, "cpu")
        assert_same_result("alone.h5", "shared.h5")
        shared = summary(f"evaluate {own} --policy alone.h5 -o shared-result.h5", ranks=ranks)
        assert (shared["policy"], shared["baselines"]) == (alone["policy"], alone["baselines"])
        assert_same_result("alone-result.h5", "shared-result.h5")
    assert summary(f"train {run} --seed 2", NETWORK)["policy"]["mean"] != trained["policy"]["mean"]


@pytest.mark.slow
def test_killed_and_resumed_equals_undisturbed():
    nestor(f"train {LONG} -o whole.h5")
    for _ in range(2):
        assert interrupt(f"train {LONG}", "broken.h5", signal.SIGKILL)[0] == -signal.SIGKILL
    result = summary(f"train {LONG} -o broken.h5", ranks=2)
    assert 0 < result["resumed_from"] < result["iterations"]
    assert_same_result("whole.h5", "broken.h5")
    assert not Path("broken.h5.checkpoint").exists()


@pytest.mark.slow
def test_conditional_sweeps_resume_with_their_references():
    run = (
        "train rover.yaml --set train.conditional=true --set train.iterations=600"
        " --set train.trajectories=64 --set islands.size=8 --set evaluate.episodes=32"
    )
    nestor(f"{run} -o whole.h5")
    for _ in range(5):
        stop_early(f"{run} -o parts.h5 --threads 1")
    assert summary(f"{run} -o parts.h5", ranks=2)["resumed_from"] == 5
    assert_same_result("whole.h5", "parts.h5")


@pytest.mark.slow
def test_auto_resumes_within_the_training_of_its_fixed_design():
    run = f"train {LONG} --set train.iterations=1200 --set time.horizon=6"
    nestor(f"{run} -o whole.h5")
    status, _ = interrupt(run, "parts.h5", signal.SIGUSR1, checkpoint="parts.h5.static.checkpoint")
    assert status == 75
    notes = nestor(f"{run} -o parts.h5", ranks=2).stderr
    assert "training: resuming from iteration 1200" in notes
    assert "training a fixed design: resuming from" in notes
    assert_same_result("whole.h5", "parts.h5")
    assert not list(Path().glob("*.checkpoint"))


def test_a_run_begun_under_auto_can_end_with_the_network_alone():
    run = f"train pendulum.yaml {TINY}"
    stop_early(run)
    assert summary(run, NETWORK)["resumed_from"] == 1


def test_a_signal_stops_with_a_checkpoint_that_only_the_same_run_takes():
    status, stderr = interrupt(f"train {LONG}", "out.h5", signal.SIGUSR1)
    assert status == 75
    assert "run the same command to resume" in stderr

    run = f"train {LONG} -o out.h5"
    refuses("train.particles was 64 and is now 128", f"{run} --set train.particles=128")
    refuses(
        r"priors.mass was lognormal\(0,0.1\) and is now lognormal\(0,0.2\)",
        f"{run} --set 'priors.mass=lognormal(0, 0.2)'",
    )
    edit("pendulum.c", "9.81", "9.8", into="changed.c")
    refuses("the model has changed", f"{run} --set model=changed.c")
    refuses("'checkpoint', not a policy", "simulate pendulum.yaml --policy out.h5.checkpoint")

    shutil.copy("out.h5.checkpoint", "forced.h5.checkpoint")
    nestor(f"train {LONG} -o forced.h5 --set train.iterations=3 --force")
    nestor(f"train {LONG} -o fresh.h5 --set train.iterations=3")
    assert_same_result("forced.h5", "fresh.h5")

    os.truncate("out.h5.checkpoint", 3000)
    refuses("out.h5.checkpoint: .*cut short", run)


@pytest.mark.slow
def test_evaluate_resumes_its_static_baseline():
    run = f"evaluate {LONG} --set evaluate.baselines=static"
    whole = summary(f"{run} -o whole.h5")
    assert interrupt(run, "broken.h5", signal.SIGTERM)[0] == 75
    done = nestor(f"{run} -o broken.h5 --json")
    assert "resuming from iteration" in done.stderr
    assert json.loads(done.stdout)["baselines"] == whole["baselines"]
    assert_same_result("whole.h5", "broken.h5")
