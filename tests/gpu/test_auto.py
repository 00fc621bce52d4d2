"""What --device auto chooses. A run that is worth a GPU is long, so these stop after one step."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness import assert_same_result, nestor, stop_early, summary, write
from harness.stand_in import BRIEF, LOG, ONE_GPU, change_pendulum, counts, launch

# By the rule of docs/gpu.md, this card does the work of four cores once it has 8,192 threads.
CARD = ONE_GPU | {"STAND_IN_PROCESSORS": 16, "STAND_IN_UNWATCHED": 1}

LONG = (
    "--threads 1 --set time.horizon=1 --set train.iterations=1000000"
    " --set train.trajectories=32 --set train.particles=16384"
)
TRAIN = f"train line.yaml {LONG}"
FIT = (
    "fit nile.yaml --threads 1 --set data=short.csv"
    " --set 'fit={method: if2, starts: 32, particles: 4096, iterations: 200000}'"
)
# The stand-in would take minutes over the pilots that check the step.
LONG_DATA = "nile.yaml --threads 1 --set data=long.csv --set time.step=gap"
FILTER = f"filter {LONG_DATA} --set filter.particles=65536"
SOLVE = (
    "solve burgers.yaml --threads 1 --set grid.x.cells=9 --set 'time={end: 1.5, step: 1e-6}'"
    " --set 'solve={method: scan, window: 16384, spatial_error: false, probes: []}'"
)
SCORE = (
    "score nile.yaml --threads 1 --set data=short.csv --set score.method=fisher"
    " --set score.particles=16384 --set score.replicates=100000"
)
EVALUATE = f"evaluate line.yaml {LONG} --set evaluate.baselines=[static]"
SMOOTH = (
    f"smooth {LONG_DATA}"
    " --set 'smooth={method: fixed_lag, particles: 256, replicates: 256, lag: 2}'"
)


def commands(quick, slow):
    cases = [*quick, *(pytest.param(command, marks=pytest.mark.slow) for command in slow)]
    return pytest.mark.parametrize("command", cases, ids=lambda command: command.split()[0])


@pytest.fixture(autouse=True)
def data(folder):
    for name, rows in [("short.csv", 4), ("long.csv", 200000)]:
        flows = np.random.default_rng(1).normal(900, 100, rows)
        write(name, "year,flow\n" + "".join(f"{i},{flow:.0f}\n" for i, flow in enumerate(flows)))


def choice(command, env=CARD, **options):
    """The one line in which a long run names its device."""
    stderr = stop_early(command, "--force", env=env, **options).stderr
    (line,) = [line for line in stderr.splitlines() if "computing on" in line]
    return line


@commands(
    [
        f"train line.yaml {BRIEF}",
        f"evaluate line.yaml {BRIEF}",
        "filter nile.yaml",
        "fit nile.yaml --set data=short.csv",
        "score nile.yaml --set data=short.csv",
        "solve lotka-volterra.yaml --set solve.method=scan",
    ],
    [],
)
def test_small_work_takes_the_cpu_without_loading_cuda(command):
    done = nestor(command, env=CARD | {"CUDA_VISIBLE_DEVICES": 0})
    assert done.stderr.count("computing on the CPU: this run is too small to gain") == 1
    assert "(cpu, 1 rank" in done.stdout
    assert not Path(LOG).exists()


def test_simulate_takes_the_cpu():
    assert summary("simulate line.yaml --set simulate.episodes=1000", env=CARD)["device"] == "cpu"
    assert not Path(LOG).exists()


def test_a_machine_with_no_gpu_hears_nothing_of_one():
    hidden = {"STAND_IN_GPUS": 0, "CUDA_VISIBLE_DEVICES": ""}
    small = nestor(f"train line.yaml {BRIEF}", env=hidden)
    large = stop_early(TRAIN, "--force", env=hidden)
    assert "(cpu, 1 rank" in small.stdout
    assert "gpu" not in (small.stderr + large.stderr).lower()


@commands([FILTER], [TRAIN, FIT, SMOOTH, SOLVE])
def test_large_work_takes_the_gpu_and_the_comparison_leaves_no_trace(command):
    assert "computing on the GPU: stand-in 0" in choice(f"{command} -o auto.h5")
    stop_early(f"{command} --device gpu -o asked.h5", env=CARD)
    automatic, asked = counts()
    assert automatic["kernels"] > asked["kernels"] > 0
    assert_same_result("auto.h5.checkpoint", "asked.h5.checkpoint")


@pytest.mark.parametrize(
    ("command", "card"),
    [
        (TRAIN, {"STAND_IN_FP64_RATIO": 64}),
        (TRAIN, {"STAND_IN_PROCESSORS": 4}),
        (f"{FILTER} --threads 2", {}),
        (f"{FILTER} --set islands.size=65536 --set filter.replicates=1", {}),
    ],
    ids=["slow_in_double_precision", "small_card", "many_cores", "one_island"],
)
def test_a_gpu_that_would_not_gain_is_not_started(command, card):
    line = choice(command, CARD | card)
    found = re.search(r"on the CPU: .* stand-in 0 .* take (\d+) s there, and (\d+) s on", line)
    assert found, line
    assert 2 * int(found[1]) > int(found[2]) > 20
    assert counts()[0]["gpu"] == -1


@commands([TRAIN, FILTER], [SOLVE])
def test_a_run_that_does_not_fit_on_the_gpu_takes_the_cpu(command):
    line = choice(command, CARD | {"STAND_IN_MEMORY": 2.9e8})
    assert re.search("on the CPU: .* on one rank's GPU", line)


@commands([FILTER], [TRAIN, EVALUATE, FIT, SMOOTH, SCORE])
def test_a_gpu_that_computes_wrongly_is_not_taken(command):
    line = choice(f"{command} -o auto.h5", CARD | {"STAND_IN_WRONG_GPU": 0})
    assert "on the CPU: the GPU disagrees with the CPU" in line
    stop_early(f"{command} --device cpu -o asked.h5")
    assert_same_result("auto.h5.checkpoint", "asked.h5.checkpoint")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "expected"), [(-1, "on the GPU"), (1, "on the CPU: .* disagrees")]
)
def test_two_ranks_choose_together(wrong, expected):
    stops = ["env", "--block-signal=USR1", "bash", "-c", 'kill -USR1 $$; exec "$@"', "-"]
    env = CARD | {"STAND_IN_GPUS": 2, "STAND_IN_WRONG_GPU": wrong}
    done = launch(2, stops, f"{FILTER} --set filter.particles=131072", env)
    assert done.returncode == 75
    assert len(re.findall(f"computing {expected}", done.stderr)) == 1, done.stderr


@pytest.mark.slow
def test_scans_that_compute_wrongly_are_not_taken(tmp_path_factory):
    wrong = {
        "STAND_IN_EDIT": r"s/copysign\(sqrt\(squared_norm\)/copysign(1.01 * sqrt(squared_norm)/",
        "NESTOR_CACHE": tmp_path_factory.mktemp("cache"),
    }
    assert "on the CPU: the GPU disagrees with the CPU" in choice(SOLVE, CARD | wrong)


def test_auto_takes_the_cpu_where_it_must_and_says_why():
    assert re.search("on the CPU.* too old", choice(TRAIN, CARD | {"STAND_IN_DRIVER": 11080}))
    line = choice(TRAIN, CARD | {"STAND_IN_FAIL_AFTER": 3})
    assert "on the CPU: the GPU could not be compared with the CPU: the GPU failed" in line
    change_pendulum("double drive =", "double new = 3, drive = new / 3 *")
    line = choice(f"train changed.yaml {LONG}")
    assert re.search(r"on the CPU.* changed.c:15: .* not common to C and CUDA C\+\+", line)
    done = nestor(f"train changed.yaml {BRIEF} --device gpu -o asked.h5", env=CARD, status=2)
    assert re.fullmatch("changed.c:15: a GPU cannot run this.*\n", done.stderr)
