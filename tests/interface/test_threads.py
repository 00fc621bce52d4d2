"""Threads default to the cores that a rank has."""

import os

import pytest

from harness import summary


def threads(**options):
    return summary("simulate line.yaml --force", **options)["threads"]


@pytest.mark.parametrize("env", [{"OMP_PROC_BIND": "true"}, {"OMP_NUM_THREADS": 999}])
def test_a_rank_takes_its_cores_and_no_more(env):
    cores = threads()
    assert 1 <= cores <= len(os.sched_getaffinity(0))
    assert threads(env=env) == cores


@pytest.mark.parametrize(
    ("variable", "value", "ranks"),
    [("OMP_NUM_THREADS", 1, None), ("SLURM_CPUS_PER_TASK", 1, None), ("SLURM_CPUS_ON_NODE", 2, 2)],
)
def test_the_environment_may_allow_fewer(variable, value, ranks):
    assert threads(env={variable: value}, ranks=ranks, spread=True) == 1


def test_a_rank_that_is_bound_to_one_core_takes_one_thread():
    core = min(os.sched_getaffinity(0))
    assert threads(preexec_fn=lambda: os.sched_setaffinity(0, [core])) == 1
