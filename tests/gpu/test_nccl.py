"""An NCCL that fails or hangs on one rank, as it starts or in the middle of a run."""

import re
import time
from pathlib import Path

import pytest

from harness import assert_same_result, fails, nestor, refuses, summary
from harness.stand_in import BRIEF, TWO_GPUS, counts

TRAIN = (
    f"train line.yaml --device gpu {BRIEF} --set islands.size=4 --set time.horizon=2"
    " --set train.particles=16 --set train.policy.kind=linear"
)
FILTER = (
    "filter nile.yaml --device gpu --set filter.particles=64 --set filter.replicates=1"
    " --set islands.size=16 --set islands.threshold=1"
)
SYSTEM_ERROR = "unhandled system error"
SILENCE = "NCCL had no answer from the other ranks"


def faulty(fault, after=-1):
    """Only a hang has a short deadline, so any other fault must be noticed without one."""
    timeout = 2 if "hang" in fault else 1000
    return TWO_GPUS | {
        "STAND_IN_NCCL_FAULT": fault,
        "STAND_IN_NCCL_AFTER": after,
        "NESTOR_NCCL_TIMEOUT": timeout,
    }


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("refuse", f"1: {SYSTEM_ERROR}"),
        pytest.param("error", f"1: {SYSTEM_ERROR}", marks=pytest.mark.slow),
        pytest.param("hang", f"[01]: {SILENCE}", marks=pytest.mark.slow),
        pytest.param("hang, stuck", f"[01]: {SILENCE}", marks=pytest.mark.slow),
    ],
    ids=["refuse", "error", "hang", "stuck"],
)
@pytest.mark.parametrize(
    ("after", "call"),
    [(-1, "ncclCommInitRankConfig"), pytest.param(0, "ncclAllReduce", marks=pytest.mark.slow)],
    ids=["start", "first_sum"],
)
def test_a_fault_at_the_start_ends_every_rank(fault, reason, after, call):
    message = rf"NCCL could not start on rank {reason}.*\({call}\); set NESTOR_NCCL=none"
    stderr = fails(message, TRAIN, ranks=2, env=faulty(fault, after), timeout=100)
    assert stderr.count("NESTOR_NCCL=none") == 1


def test_auto_does_not_leave_a_broken_nccl_for_the_cpu():
    run = (
        "train line.yaml --threads 1 --set time.horizon=1 --set train.iterations=1000000"
        " --set train.trajectories=64 --set train.particles=16384"
    )
    env = faulty("refuse") | {"STAND_IN_PROCESSORS": 16}
    assert "computing on" not in fails("NESTOR_NCCL=none", run, ranks=2, env=env, timeout=100)


def test_mpi_links_the_ranks_if_a_broken_nccl_is_turned_off():
    env = faulty("refuse") | {"NESTOR_NCCL": "none"}
    assert summary(TRAIN, ranks=2, env=env)["link"] == "mpi"


@pytest.mark.slow
def test_an_nccl_that_cannot_be_shut_down_ends_the_run():
    env = faulty("stuck", 0) | {"NESTOR_NCCL_TIMEOUT": 2}
    done = nestor(TRAIN, ranks=2, env=env, status=1, timeout=100)
    assert done.stderr.count("NCCL hangs on rank 1 and cannot be shut down") == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("refuse", f"rank 1 failed: {SYSTEM_ERROR}"),
        ("error", f"rank 1 failed: {SYSTEM_ERROR}"),
        ("hang", f"rank [01] failed: {SILENCE}"),
    ],
    ids=["refuse", "error", "hang"],
)
@pytest.mark.parametrize(
    ("command", "call"),
    [(TRAIN, "ncclAllReduce"), pytest.param(FILTER, "ncclGroupEnd", marks=pytest.mark.slow)],
    ids=["sum", "exchange"],
)
def test_a_fault_in_a_transfer_ends_every_rank(fault, message, command, call):
    done = nestor(f"{command} -o out.h5", ranks=2, env=faulty(fault, 3), status=1, timeout=100)
    (line,) = [line for line in done.stderr.splitlines() if "failed" in line]
    assert re.search(rf"the GPU of {message}.*\({call}\)", line)
    assert not Path("out.h5").exists()


@pytest.mark.slow
def test_a_slower_rank_does_not_count_against_the_deadline():
    nestor(f"{TRAIN} -o even.h5", ranks=2, env=TWO_GPUS)
    # The first rank waits at the last sum, while the second is in the kernel before it.
    slow = {"STAND_IN_PAUSE_AFTER": counts()[1]["kernels"] - 1, "STAND_IN_PAUSE": 4}
    started = time.monotonic()
    done = nestor(f"{TRAIN} -o slow.h5", ranks=2, env=TWO_GPUS | slow | {"NESTOR_NCCL_TIMEOUT": 2})
    assert time.monotonic() - started > 4
    assert "ranks are linked by NCCL" in done.stderr
    assert_same_result("even.h5", "slow.h5")


def test_a_bad_deadline_is_refused():
    env = TWO_GPUS | {"NESTOR_NCCL_TIMEOUT": "5m"}
    refuses("NESTOR_NCCL_TIMEOUT must be a number of seconds", TRAIN, ranks=2, env=env)
