"""Launches that cannot work as one run, and those that only look so."""

import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from harness import ROOT, TINY, assert_same_result, dataset, fails, nestor, refuses, summary, write

SHARED_WRITERS = [
    f"evaluate line.yaml {TINY}",
    "filter nile.yaml",
    "solve lotka-volterra.yaml",
    *(
        pytest.param(command, marks=pytest.mark.slow)
        for command in [
            "smooth nile.yaml",
            "fit nile.yaml",
            "score nile.yaml",
            "fit burgers-measured.yaml",
        ]
    ),
]
SLURM_STEP = {
    "SLURM_STEP_NUM_TASKS": 4,
    "SLURM_STEP_TASKS_PER_NODE": 4,
    "SLURM_TASKS_PER_NODE": 4,
    "SLURM_PROCID": 0,
}
JSM = {"JSM_NAMESPACE_SIZE": 4, "JSM_NAMESPACE_RANK": 0}


@pytest.fixture
def on_each_rank(monkeypatch, tmp_path_factory):
    """Has each rank run a line of shell first, with its number in $rank."""

    def wrap(line):
        script = tmp_path_factory.mktemp("wrapper") / "nestor"
        program = shlex.quote(os.environ["NESTOR"])
        write(script, f'#!/bin/sh\nrank=$OMPI_COMM_WORLD_RANK\n{line}\nexec {program} "$@"\n')
        script.chmod(0o755)
        monkeypatch.setenv("NESTOR", str(script))

    return wrap


@pytest.fixture
def apart(on_each_rank):
    """The second rank has a working folder of its own, as on a node with its own disk."""
    Path("elsewhere").mkdir()
    on_each_rank("[ $rank = 0 ] || cd elsewhere")


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("command", SHARED_WRITERS, ids=lambda line: "-".join(line.split()[:2]))
def test_an_output_folder_that_is_not_shared_is_refused(command):
    pattern = (
        r"^out.h5: all ranks write this file, but rank 1, on \S+, does not see the same folder"
    )
    assert refuses(pattern, f"{command} -o out.h5", ranks=2, timeout=100).count("\n") == 1


@pytest.mark.usefixtures("apart")
def test_an_output_folder_that_a_rank_lacks_is_refused():
    Path("results").mkdir()
    refuses("rank 1, .* does not see", "filter nile.yaml -o results/out.h5", ranks=2, timeout=100)


@pytest.mark.usefixtures("apart")
def test_ranks_may_differ_in_working_folder_if_the_output_is_shared():
    assert summary("filter nile.yaml -o", Path("out.h5").resolve(), ranks=2)["ranks"] == 2
    assert len(dataset("out.h5", "states/mean")) == 100
    assert list(Path().rglob("*.part-*")) == []


@pytest.mark.usefixtures("apart")
def test_commands_that_write_from_the_first_rank_need_no_shared_folder():
    nestor(f"train line.yaml {TINY} -o out.h5", ranks=2)
    longer = summary(f"train line.yaml {TINY} -o out.h5 --set train.iterations=14", ranks=2)
    assert (longer["ranks"], longer["resumed_from"]) == (2, 12)
    nestor("simulate line.yaml --policy out.h5 -o out.csv", ranks=2)
    assert Path("out.csv").stat().st_size > 0
    assert list(Path("elsewhere").iterdir()) == []


@pytest.mark.usefixtures("apart")
def test_a_folder_that_a_rank_sees_late_is_waited_for():
    """As under NFS, the second rank finds the folder only some time after the first has used it."""
    Path("results").mkdir()
    used = "until ls results | grep -q part; do sleep 0.01; done"
    late = f"{used}; sleep 1; ln -s ../results elsewhere"
    run = "filter nile.yaml --set filter.method=bootstrap"
    nestor(f"{run} -o whole.h5", ranks=1)
    with subprocess.Popen(["sh", "-c", late]) as linker:
        try:
            nestor(f"{run} -o results/out.h5", ranks=2, timeout=100)
        finally:
            linker.terminate()
    assert_same_result("whole.h5", "results/out.h5")


@pytest.mark.parametrize(
    "launcher",
    [
        SLURM_STEP,
        {"PMI_SIZE": 4},
        {"MV2_COMM_WORLD_SIZE": 4},
        {"FLUX_JOB_SIZE": 4, "FLUX_TASK_RANK": 0, "FLUX_URI": "local"},
        JSM,
        {"PALS_LOCAL_SIZE": 4, "PALS_RANKID": 0},
        {"PALS_RANKID": 3, "PALS_LOCAL_SIZE": 1, "PALS_LOCAL_RANKID": 0},
    ],
    ids=lambda launcher: next(iter(launcher)),
)
def test_tasks_that_mpi_has_not_joined_are_refused(launcher):
    pattern = rf"4 tasks were started \({next(iter(launcher))}\).*--mpi=pmix.*NESTOR_INDEPENDENT=1"
    assert fails(pattern, "simulate line.yaml", env=launcher).count("\n") == 1
    assert summary("simulate line.yaml", env=launcher | {"NESTOR_INDEPENDENT": 1})["ranks"] == 1


def test_only_the_first_of_such_tasks_speaks():
    started = time.monotonic()
    done = nestor("simulate line.yaml", env=SLURM_STEP | {"SLURM_PROCID": 3}, status=1)
    assert (done.stdout, done.stderr) == ("", "")
    assert time.monotonic() - started > 1, "it must leave the first task time to speak"


@pytest.mark.parametrize(
    ("env", "ranks"),
    [
        ({"SLURM_JOB_ID": 1, "SLURM_NTASKS": 4, "SLURM_TASKS_PER_NODE": 4}, None),
        (SLURM_STEP | {"SLURM_TASKS_PER_NODE": "2(x2)"}, None),
        (SLURM_STEP, 1),
        (SLURM_STEP, 2),
        (JSM | {"FLUX_URI": "local"}, None),
    ],
    ids=[
        "allocation",
        "batch_script_from_a_step",
        "mpirun_1_in_a_step",
        "mpirun_2_in_a_step",
        "flux_script_under_jsrun",
    ],
)
def test_a_smaller_run_inside_a_job_is_not_refused(env, ranks):
    assert summary("simulate line.yaml", env=env, ranks=ranks)["ranks"] == (ranks or 1)


def test_tasks_with_their_own_seeds_must_be_declared_independent(on_each_rank):
    nestor("simulate line.yaml --seed 1 -o expected.csv")
    on_each_rank('set -- "$@" --seed $rank -o $rank.csv')
    refuses("different commands, seeds .*NESTOR_INDEPENDENT=1", "simulate line.yaml", ranks=2)
    nestor("simulate line.yaml", ranks=2, env={"NESTOR_INDEPENDENT": 1})
    assert Path("0.csv").read_text() != Path("1.csv").read_text()
    assert Path("1.csv").read_text() == Path("expected.csv").read_text()


def on_second_rank(arguments):
    """A line for on_each_rank that gives the second rank other arguments."""
    return f"[ $rank = 0 ] || set -- {arguments}"


@pytest.mark.parametrize(
    ("first", "second", "what"),
    [
        ("filter nile.yaml", "filter chain.yaml", "run files"),
        ("filter nile.yaml -o a.h5", "filter nile.yaml -o b.h5", "outputs"),
        ("filter nile.yaml", "filter nile.yaml --force", "--force"),
        ("simulate line.yaml", "simulate line.yaml --policy a.h5", "policies"),
        ("solve burgers.yaml", "solve burgers.yaml -ksp_monitor", "options for PETSc"),
        ("plot nile.csv", "plot line.csv", "files to read"),
        ("filter nile.yaml", "plot nile.csv", "commands"),
        (
            "filter nile.yaml" + 30 * " --seed 1",
            "filter nile.yaml" + 29 * " --seed 1" + " --seed 2",
            "--set or --seed",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_ranks_with_different_arguments_are_refused(on_each_rank, first, second, what):
    on_each_rank(on_second_rank(second))
    pattern = f"rank 1 and rank 0 differ in their {what}.*NESTOR_INDEPENDENT=1"
    assert refuses(pattern, first, ranks=2, timeout=30).count("\n") == 1


def test_ranks_cannot_mix_devices(on_each_rank):
    on_each_rank(on_second_rank("filter nile.yaml --device gpu"))
    refuses("cannot mix --device cpu and", "filter nile.yaml --device cpu", ranks=2, timeout=30)


@pytest.mark.parametrize("own", ["--threads 2", "--device cpu", "--progress second.txt"])
def test_ranks_may_differ_in_how_they_compute(on_each_rank, own):
    run = "filter nile.yaml --set filter.method=bootstrap"
    nestor(f"{run} -o alone.h5")
    on_each_rank(on_second_rank(f'"$@" {own}'))
    assert summary(f"{run} --threads 1 -o both.h5", ranks=2, timeout=30)["ranks"] == 2
    assert_same_result("alone.h5", "both.h5")


@pytest.mark.parametrize(
    ("first", "second", "pattern"),
    [
        ("filter nile.yaml", "filter nile.yaml --sed 1", "rank 1 runs none .*no option --sed"),
        ("filter nile.yaml --sed 1", "filter nile.yaml", "has no option --sed"),
        ("filter nile.yaml", "--version", "differ in their commands"),
        ("--version", "filter nile.yaml", "differ in their commands"),
        ("filter nile.yaml", "filter --help", "differ in their commands"),
        ("--version", "filtre", "rank 1 runs none .there is no command 'filtre'"),
        ("filtre", "filtre", "there is no command 'filtre'"),
    ],
)
def test_a_rank_that_runs_no_command_does_not_hang_the_rest(on_each_rank, first, second, pattern):
    on_each_rank(on_second_rank(second))
    assert refuses(pattern, first, ranks=2, timeout=30).count("\n") == 1


def test_the_version_is_printed_once_for_all_ranks():
    assert nestor("--version", ranks=2).stdout == nestor("--version").stdout


def test_a_file_system_without_fallocate_is_written_to_without_reserving():
    write(
        "mock.c",
        """
        #include <errno.h>
        #include <stdio.h>
        #include <stdlib.h>
        int fallocate(void) { fputs("no fallocate\\n", stderr); errno = EOPNOTSUPP; return -1; }
        int posix_fallocate(void) { abort(); }
        """,
    )
    subprocess.run(["gcc", "-w", "-shared", "-fPIC", "mock.c", "-o", "mock.so"], check=True)
    nestor("filter nile.yaml -o reserved.h5")
    done = nestor("filter nile.yaml -o plain.h5", env={"LD_PRELOAD": Path("mock.so").resolve()})
    assert "no fallocate" in done.stderr
    assert_same_result("reserved.h5", "plain.h5")


@pytest.mark.slow
@pytest.mark.without_nestor
@pytest.mark.parametrize("scalars", [["REAL_DOUBLE", "COMPLEX"], ["REAL_SINGLE"]], ids="-".join)
def test_the_build_refuses_a_petsc_with_other_scalars(scalars, folder):
    write("petsc/petscconf.h", "".join(f"#define PETSC_USE_{name} 1\n" for name in scalars))
    write("petsc/PETSc.pc", f"Name: PETSc\nDescription:\nVersion: 3.18\nCflags: -I{folder}/petsc\n")
    path = f"{folder}/petsc:{os.environ.get('PKG_CONFIG_PATH', '')}"
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", "build"],
        env=os.environ | {"PKG_CONFIG_PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert "needs a PETSc with real scalars in double precision" in " ".join(done.stderr.split())
