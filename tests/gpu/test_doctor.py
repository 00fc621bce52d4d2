"""`nestor doctor`, and the faults in a kernel that it and the stand-in must catch."""

import re

import pytest

from harness import fails, nestor, summary
from harness.stand_in import ONE_GPU, SHORT


@pytest.mark.slow
def test_a_machine_with_no_gpu_is_checked_and_timed():
    report = summary("doctor line.yaml", ranks=2)
    assert report["device"] == "cpu"
    assert "finds no GPU" in report["gpu_reason"]
    assert report["compiler"]["seconds"] > 0
    assert report["models"]["line"]["cpu_sweeps_per_second"] > 0
    probes = report["probes"]["cpu"]
    assert probes["product_gflops"] > 0
    assert probes["link_bytes_per_second"] > 0
    assert probes["link"] == "mpi"
    fails("finds no GPU", "doctor --device gpu")
    fails("cannot run the compiler", "doctor", env={"NESTOR_CC": "no-such-compiler"})


@pytest.fixture
def sabotaged(tmp_path_factory):
    """Runs the doctor with a sed script applied to the kernels' sources, and expects a message."""

    def run(script, pattern):
        env = ONE_GPU | {"STAND_IN_EDIT": script, "NESTOR_CACHE": tmp_path_factory.mktemp("cache")}
        stderr = nestor(f"doctor line.yaml --device gpu {SHORT}", env=env, status=1).stderr
        assert re.search(pattern, stderr.replace("\n", " ")), stderr

    return run


@pytest.mark.slow
def test_the_stand_in_catches_a_missing_barrier(sabotaged):
    sabotaged(
        r"/nk_gather_row\(spare, row/{n;d}", "a race with .* nk_gpu_design_.* (stages|lanes).h:"
    )
    sabotaged(r"/partial\[nk_member/{n;d}", "a race with .* team_cuda.h:")


@pytest.mark.slow
def test_the_stand_in_catches_a_write_out_of_range(sabotaged):
    sabotaged(
        r"s/rewards->totals\[row\].realised/rewards->totals[row + 1].realised/",
        "a (read|write) out of range, in nk_gpu_design_learn.* rewards.h:",
    )


@pytest.mark.slow
def test_the_doctor_catches_wrong_arithmetic(sabotaged):
    sabotaged(
        r"s/(uniform \+ nk_exclusive_sum\(mass\) \*) draws/\1 (draws - 1)/",
        "the GPU disagrees with the CPU in "
        "(design_learn|design_lookahead|posterior_step|resample_island) of line",
    )
