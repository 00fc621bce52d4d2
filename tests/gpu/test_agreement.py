"""The CUDA back end's real host code and kernels, run by the stand-in, against the CPU."""

import re
import subprocess
from pathlib import Path

import h5py
import pytest

from harness import (
    NETWORK,
    assert_close,
    assert_estimate,
    dataset,
    edit,
    fails,
    nestor,
    refuses,
    summary,
)
from harness.stand_in import BRIEF, ONE_GPU, SHORT, TWO_GPUS, assert_agrees, change_pendulum

UNWATCHED = {"STAND_IN_UNWATCHED": 1}


def is_on_data(kernel):
    words = "filter|particles|likelihood|backward_pass|path_density|kalman|ensemble|transport"
    return re.search(words, kernel)


def doctor(*run_files, options="", untrained=()):
    report = summary(f"doctor --device gpu {SHORT} {options}", *run_files, env=ONE_GPU)
    assert len(report["models"]) == len(run_files)
    assert_agrees(report, untrained)
    return report


def shorten_nile(rows):
    lines = Path("nile.csv").read_text().splitlines(keepends=True)
    Path("short.csv").write_text("".join(lines[: rows + 1]))


@pytest.mark.slow
def test_design_and_control_agree_with_the_cpu():
    doctor("pendulum.yaml", "light-dark-attention.yaml")


@pytest.mark.slow
def test_every_kernel_agrees_with_the_cpu():
    """Between them, these examples use every kernel of episodes."""
    edit("source-location.yaml", "objective: information", "method: fisher")
    names = [
        *("pendulum", "cartpole", "light-dark-attention"),
        *("dosing", "source-location", "cartpole-mdp"),
    ]
    edit("cartpole-mdp.yaml", "kind: feedforward", "kind: auto")
    kernels = doctor(*(f"{name}.yaml" for name in names))["kernels"]
    assert [name for name in kernels if kernels[name]["calls"] == 0 and not is_on_data(name)] == []


@pytest.mark.slow
def test_every_kernel_on_data_agrees_with_the_cpu():
    command = "doctor nile.yaml sir.yaml wander.yaml --set time.horizon=auto --device gpu"
    kernels = summary(command, ranks=2, env=TWO_GPUS)["kernels"]
    on_data = {name: kernel for name, kernel in kernels.items() if is_on_data(name)}
    assert len(on_data) >= 18
    for name, kernel in on_data.items():
        assert kernel["calls"] > 0, name
        assert kernel["error"] < 2e-4, name
        assert kernel["differing"] < 0.002, name  # rounding tips a count now and then
    fails(
        r"^sir.c:\d+: invalid arguments in binomial\(49980, -.*t = 19723, in particle 1, with",
        "filter sir.yaml --device gpu --set parameters.reproduction=-1"
        " --set filter.particles=32 --set filter.replicates=1",
        env=ONE_GPU,
    )


@pytest.mark.slow
def test_filters_draw_the_same_numbers_on_both_devices():
    """Normals that differed in their last bit would soon change one of this model's ancestors."""
    kernels = summary("doctor terrain.yaml --device gpu", env=ONE_GPU)["kernels"]
    assert kernels["bootstrap_filter"]["differing"] == 0
    assert kernels["bootstrap_filter"]["error"] < 1e-10


@pytest.mark.slow
def test_unknowns_with_no_value_are_compared_where_the_model_is_valid():
    """This model divides by the difference of two unknowns, so they must not be given one value."""
    report = summary("doctor theophylline.yaml --device gpu", env=ONE_GPU)
    assert report["models"]["theophylline"]["agrees"]
    assert report["kernels"]["exact_likelihood"]["calls"] > 0


@pytest.mark.slow
def test_a_model_that_only_a_kalman_filter_can_follow_is_compared():
    edit(
        "nile.c",
        "sample(y->flow, normal(x->level, sqrt(exp(p->log_noise_variance))))",
        "y->flow = x->level",
    )
    report = summary("doctor nile.yaml --set parameters={} --device gpu", env=ONE_GPU)
    assert report["models"]["nile"]["agrees"]
    assert report["kernels"]["kalman_filter"]["calls"] > 0


@pytest.mark.slow
def test_data_are_followed_on_two_gpus():
    shorten_nile(10)
    run = "filter nile.yaml --force --set data=short.csv"
    exact = summary(f"{run} --device cpu --set filter.method=kalman")
    found = summary(
        f"{run} --device gpu --set filter.particles=2048 --set islands.size=16",
        ranks=2,
        env=TWO_GPUS,
    )
    assert found["device"] == "gpu"
    assert found["timing"]["particle_bytes"] > 0
    assert_close(found["log_likelihood"], exact["log_likelihood"], 0.25)
    refuses(
        "this filter.method runs on CPUs only",
        f"{run} --device gpu --set filter.method=guided",
        env=ONE_GPU,
    )


@pytest.mark.slow
def test_the_kalman_smoother_and_its_paths_agree_with_the_cpu():
    shorten_nile(10)
    run = "smooth nile.yaml --set data=short.csv"
    nestor(f"{run} --device cpu -o cpu.h5")
    result = summary(f"{run} --device gpu -o gpu.h5", env=ONE_GPU)
    assert (result["device"], result["method"]) == ("gpu", "rts")
    for name in "states/mean", "states/sd", "paths/states":
        assert_close(dataset("gpu.h5", name), dataset("cpu.h5", name), relative=1e-6)


@pytest.mark.slow
def test_nuts_on_a_gpu_follows_the_cpu():
    shorten_nile(4)
    run = (
        "fit nile.yaml --set data=short.csv"
        " --set 'fit={method: nuts, chains: 2, warmup: 2, iterations: 4, paths: 0}'"
    )
    nestor(f"{run} --device cpu -o cpu.h5", status=3)
    assert summary(f"{run} --device gpu -o gpu.h5", env=ONE_GPU, status=3)["device"] == "gpu"
    assert_close(dataset("gpu.h5", "draws/value"), dataset("cpu.h5", "draws/value"), relative=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["enkf", "transport"])
def test_ensembles_on_two_gpus_follow_the_cpu(method):
    shorten_nile(3)
    run = (
        "filter nile.yaml --set data=short.csv --set islands.size=32 --set 'filter="
        f"{{method: {method}, particles: 64, replicates: 1, iterations: 1, localisation: 1}}'"
    )
    nestor(f"{run} --device cpu -o cpu.h5")
    assert summary(f"{run} --device gpu -o gpu.h5", ranks=2, env=TWO_GPUS)["device"] == "gpu"
    assert_close(dataset("gpu.h5", "states/mean"), dataset("cpu.h5", "states/mean"), relative=1e-3)


@pytest.mark.slow
def test_scans_on_gpus_give_the_direct_answer():
    run = (
        "solve burgers-measured.yaml --set grid.x.cells=5 --set time.step=0.04"
        " --set solve.window=21 --set solve.samples=2"
    )
    nestor(f"{run} --set solve.method=direct -o direct.h5")
    scan = summary(f"{run} --device gpu -o scan.h5", ranks=2, env=TWO_GPUS)
    assert (scan["device"], scan["method"], scan["windows"]) == ("gpu", "scan", 2)
    with h5py.File("scan.h5") as file:
        assert {"mean", "sd", "sd_time", "samples"} <= set(file["solution"])
    for check in ("--delta 1e-10 /solution", "--relative 1e-7 /solution/sd_time"):
        *tolerance, name = check.split()
        subprocess.run(["h5diff", *tolerance, "direct.h5", "scan.h5", name], check=True)
    (model,) = summary("doctor lotka-volterra.yaml --device gpu", env=ONE_GPU)["models"].values()
    assert model["agrees"]
    assert model["gradient_error"] < 1e-8
    refuses(
        "only solve.method scan runs on a GPU",
        "solve burgers.yaml --device gpu --set solve.method=krylov",
        env=ONE_GPU,
    )


@pytest.mark.slow
def test_replayed_sweeps_agree_with_the_cpu():
    doctor("rover.yaml", options="--set train.conditional=true --set train.paths=backward")


@pytest.mark.slow
def test_models_of_other_kinds_agree_with_the_cpu():
    """Counts, bounded and discrete priors, no state, a hidden state, and odd network widths."""
    names = ["counts", "survey", "threshold", "outbreak", "house"]
    widths = "--set 'train.policy={encoder: [3], recurrent: [41, 5], head: [70]}'"
    doctor(*(f"{name}.yaml" for name in names), options=widths, untrained=["outbreak"])


def assert_learns(env, ranks=None):
    """The policy is judged on the CPU, against one that has had no time to learn."""
    run = (
        "pendulum.yaml --set time.horizon=20 --set train.trajectories=32 --set islands.size=16"
        " --set train.particles=32 --set evaluate.contrasts=0 --set evaluate.baselines=[]"
    )
    gpu = summary(
        f"train {run} --device gpu --set train.iterations=60 --set evaluate.episodes=32 -o gpu.h5",
        NETWORK,
        ranks=ranks,
        env=env | UNWATCHED,
    )
    assert gpu["device"] == "gpu"
    raw = summary(f"train {run} --device cpu --set train.iterations=1 -o raw.h5", NETWORK)["policy"]
    cpu = summary(f"train {run} --device cpu --set train.iterations=60 -o cpu.h5", NETWORK)[
        "policy"
    ]
    learnt = summary(f"evaluate {run} --device cpu --policy gpu.h5")["policy"]
    assert learnt["mean"] > raw["mean"] + 0.5
    assert learnt["mean"] > 0.9 * cpu["mean"]
    own = gpu["policy"]
    assert_estimate(own["mean"], own["stderr"], learnt["mean"], max_stderr=0.4)


@pytest.mark.slow
def test_a_short_training_run_learns():
    assert_learns(ONE_GPU)


@pytest.mark.slow
def test_a_short_training_run_learns_on_two_ranks():
    assert_learns(TWO_GPUS, ranks=2)


@pytest.mark.slow
@pytest.mark.parametrize(("trajectories", "horizon"), [(600, 1), (2, 300)])
def test_long_and_wide_runs_match_the_cpu(trajectories, horizon):
    """More rows than one launch takes, and more operations than one queue holds."""
    run = (
        f"train line.yaml --force {BRIEF} --set train.iterations=1 --set train.particles=16"
        f" --set train.trajectories={trajectories} --set time.horizon={horizon} {NETWORK}"
    )
    cpu = summary(f"{run} --device cpu")
    gpu = summary(f"{run} --device gpu", env=ONE_GPU | UNWATCHED)
    assert_close(gpu["reward"], cpu["reward"], relative=1e-3)


@pytest.mark.slow
def test_simulate_draws_what_the_cpu_draws():
    run = "simulate outbreak.yaml --set simulate.episodes=70"
    nestor(f"{run} --device cpu -o cpu.csv")
    done = nestor(f"{run} --device gpu -o gpu.csv", env=ONE_GPU)
    assert "computing on the GPU: stand-in 0" in done.stderr
    assert Path("gpu.csv").read_bytes() == Path("cpu.csv").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sound", "options", "where"),
    [
        ("u->torque == 0.5 || t < 0.12", "", "at step 4"),
        # The rarest of the prior, which trial episodes miss and a set of particles does not.
        ("p->mass < 1.42", "--set train.particles=4096", "mass = 1.[4-9]"),
    ],
    ids=["late", "rare"],
)
def test_a_fault_in_the_model_is_traced_to_its_line(sound, options, where):
    change_pendulum("0.1 * sqrt(dt)", f"0.1 * sqrt(dt) * ({sound} ? 1 : -1)")
    fails(
        f"^changed.c:17: invalid arguments in normal.* {where}",
        f"train changed.yaml --device gpu {BRIEF} {options}",
        env=ONE_GPU,
    )
