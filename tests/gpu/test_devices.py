"""How ranks get their GPUs and reach each other, and what they say when they cannot."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, NETWORK, assert_same_result, dataset, fails, nestor, summary
from harness.stand_in import BRIEF, ONE_GPU, SHORT, TWO_GPUS, assert_agrees, counts, launch

TRAIN = f"train line.yaml --device gpu {BRIEF} {NETWORK}"
DOCTOR = f"doctor line.yaml --device gpu {SHORT}"


@pytest.mark.slow
def test_two_ranks_agree_with_the_cpu_over_nccl():
    report = summary(DOCTOR, ranks=2, env=TWO_GPUS)
    assert_agrees(report)
    assert report["probes"]["gpu"]["link"] == "nccl"
    ranks = counts()
    assert [rank["gpu"] for rank in ranks] == [0, 1]
    assert all(rank["reductions"] > 0 and rank["sends"] > 0 for rank in ranks)


@pytest.mark.slow
def test_ranks_that_share_a_gpu_or_lack_nccl_go_through_the_host():
    report = summary(DOCTOR, ranks=2, env=ONE_GPU)
    assert_agrees(report)
    assert report["probes"]["gpu"]["link"] == "mpi"
    assert [(r["gpu"], r["reductions"], r["sends"]) for r in counts()] == [(0, 0, 0)] * 2

    run = f"{TRAIN} --set islands.size=4"
    assert summary(f"{run} -o nccl.h5", ranks=2, env=TWO_GPUS)["link"] == "nccl"
    without = TWO_GPUS | {"NESTOR_NCCL": "no-such-library.so"}
    assert summary(f"{run} -o mpi.h5", ranks=2, env=without)["link"] == "mpi"
    assert_same_result("nccl.h5", "mpi.h5")


@pytest.mark.slow
def test_a_rank_takes_its_turn_among_the_gpus_that_it_may_see():
    node = ONE_GPU | {"STAND_IN_GPUS": 8}
    nestor(TRAIN, ranks=3, env=node | {"CUDA_VISIBLE_DEVICES": "6,2"})
    assert [rank["gpu"] for rank in counts()] == [6, 2, 6]
    # As Slurm binds them: the first two ranks get two GPUs between them, and the third gets one.
    bind = 'bound=(4,2 4,2 0); CUDA_VISIBLE_DEVICES=${bound[OMPI_COMM_WORLD_RANK]} exec "$@"'
    assert launch(3, ["bash", "-c", bind, "-"], f"{TRAIN} --force", node).returncode == 0
    ranks = counts()
    assert [rank["gpu"] for rank in ranks] == [4, 2, 0]
    assert all(rank["reductions"] > 0 for rank in ranks)


@pytest.mark.slow
def test_a_sweep_is_one_graph_and_waits_no_more_for_being_longer():
    waits = set()
    for horizon in (3, 12):
        nestor(
            f"{TRAIN} --force --set train.iterations=9 --set time.horizon={horizon}", env=ONE_GPU
        )
        (count,) = counts()
        assert count["graph_launches"] >= 8
        waits.add(count["waits"])
    assert len(waits) == 1


@pytest.mark.slow
def test_a_cached_image_that_the_driver_refuses_is_rebuilt(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    env = TWO_GPUS | {"NESTOR_CACHE": cache, "STAND_IN_UNWATCHED": 1}
    run = "solve lotka-volterra.yaml --device gpu --force --set time.end=0.2 --set solve.probes=[]"

    def entries():
        return {path: path.stat().st_ino for path in cache.glob("builds/*.build")}

    # Only the second rank has this architecture. A new image that fails is not built again.
    unloadable = env | {"STAND_IN_UNLOADABLE": "sm_90"}
    fails(r"the GPU of rank 1 failed.*\(cuModuleLoadData\)", run, ranks=2, env=unloadable)
    spoilt = entries()
    assert summary(run, ranks=2, env=env)["device"] == "gpu"
    mended = entries()
    assert sum(spoilt[path] != mended[path] for path in spoilt) == 1
    nestor(run, ranks=2, env=env)
    assert entries() == mended


def is_installed(library):
    return (
        library
        in subprocess.run(
            ["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=True
        ).stdout
    )


def test_a_gpu_that_is_asked_for_and_cannot_be_had_gives_one_line():
    def one_line(pattern, env, more="", **options):
        stderr = fails(pattern, f"{TRAIN} {more}", env=ONE_GPU | env, **options)
        assert stderr.count("\n") == 1

    one_line("the NVIDIA driver finds no GPU$", {"STAND_IN_GPUS": 0})
    one_line("no GPU that CUDA_VISIBLE_DEVICES allows", {"CUDA_VISIBLE_DEVICES": ""}, ranks=2)
    one_line("driver is too old: it supports CUDA 11.8", {"STAND_IN_DRIVER": 11080})
    one_line("too little free memory", {"STAND_IN_MEMORY": 1e7})
    large = "--set train.particles=4e6 --set train.trajectories=256"
    full = "needs .* on one rank's GPU, and .* is free; lower train.particles"
    one_line(full, {}, large, status=2)
    if not is_installed("libnvrtc.so.12"):
        one_line("driver is too old for the CUDA 13 toolkit", {"STAND_IN_DRIVER": 12040})
    if not is_installed("libcuda.so.1"):
        one_line("no NVIDIA driver", {"LD_LIBRARY_PATH": ""})


def test_a_program_without_its_gpu_module_says_so(monkeypatch):
    Path("alone").mkdir()
    shutil.copy(BUILD / "libnestor.so.0", "alone")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path("alone").resolve()), prepend=":")
    assert fails("cannot load the GPU back end", TRAIN, env=ONE_GPU).count("\n") == 1


@pytest.mark.sanitized
@pytest.mark.slow
def test_a_gpu_that_fails_stops_every_rank_and_loses_nothing():
    run = f"{TRAIN} --set islands.size=4"
    nestor(f"{run} -o whole.h5", ranks=2, env=TWO_GPUS)
    first, _ = counts()
    last = first["kernels"] - 1
    # In the audit, and at both kernels of the last sum over ranks.
    for after in (3, last - 1, last):
        env = TWO_GPUS | {"STAND_IN_FAIL_AFTER": after}
        done = nestor(f"{run} -o {after}.h5", ranks=2, env=env, status=1)
        assert len(re.findall("the GPU of rank 0 failed", done.stderr)) == 1
    assert not Path("3.h5").exists()
    weights = dataset("whole.h5", "policy/weights")
    assert (dataset(f"{last}.h5", "policy/weights") == weights).all()
