"""Runs the commands of README.md and docs/ as they are written, each page in an empty folder.

tests/docs/bin has the programs that stand on PATH. Its `nestor` shrinks each run.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, nestor
from harness.pages import commands_in
from harness.program import folder_contents
from harness.stored import STORED

PAGES = {
    path.name: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}

# The commands that cannot run here: a pattern for "PAGE: COMMAND", and the test that runs them,
# which may be in any file. Those with None run the tests themselves.
ELSEWHERE = {
    r": (\S+=\S+ )*(ctest|tests/system/run|\S*python3 (-B )?-m pytest) ": None,
    "^installing.md: ": "a_moved_prefix_serves_a_user_with_a_read_only_home",
    "^library.md: ": "the_manuals_program_builds_against_the_installed_library",
    "^python.md: ": "pip_installs_a_package_that_runs_the_guide",
    ": (tar xf )?nestor-bundle": "the_bundle_is_small_and_runs_from_anywhere_on_its_own_libraries",
    ": (scancel |srun --mpi=list)": "jobs_finish_on_a_cluster_even_if_requeued",
    r": (sbatch .* \.\.\.$|jobs/sweep \[)": "jobs_finish_on_a_cluster_even_if_requeued",
    "STAND_IN_GPUS=1 build/nestor doctor": "design_and_control_agree_with_the_cpu",
    "nestor doctor( |$)": "a_machine_with_no_gpu_is_checked_and_timed",
    "nestor train .* --device gpu": "a_sweep_is_one_graph_and_waits_no_more_for_being_longer",
    "nestor check .* --target sm_": "every_example_compiles",
}

# Commands that start the program, the others that are run, and those that are only planned.
STARTS_NESTOR = re.compile(r"((build/)?nestor|mpirun|sbatch|jobs/sweep) ")
ORDINARY = re.compile(r"(jobs/report.py|cd|cat|gcc|python3) ")
MAKE = re.compile(r"([A-Z_]+=\S* )*make( [^;&|]*)?$")

# How a synopsis, or a command that is only named, becomes one that can be run.
PLACEHOLDERS = {
    r" \[[^]]*\]": "",
    " COMMAND ": " check ",
    r" (RUN|run)\.yaml": " pendulum.yaml",
    " POLICY": " stored.h5",
    "node1,node2": "localhost",
    r"^((build/)?nestor [a-z]+)$": r"\1 --help",
}

# Files that a page's commands must leave, beyond each doing something.
RESULTS = {
    "README.md": [f"source-location.{command}.h5" for command in ("train", "evaluate", "fit")],
    "tutorial.md": ["patient.csv", "policy.o", "second.h5"],
    "pdes.md": ["burgers.solve.h5"],
    "slurm.md": ["strong/nodes-8.json"],
}


def commands_to_run(name, page):
    return [
        command
        for command in commands_in(page)
        if not any(re.search(pattern, f"{name}: {command}") for pattern in ELSEWHERE)
    ]


def shell(command, **options):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        **options,
    )
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done


def check_commands_are_known(name, page):
    """Of `make`, only the target is shown to exist."""
    for command in set(commands_to_run(name, page)):
        if MAKE.match(command):
            shell(command.replace("make", "make --dry-run", 1), cwd=ROOT)
        else:
            known = STARTS_NESTOR.match(command) or ORDINARY.match(command)
            assert known, f"no test runs '{command}', of {name}; see ELSEWHERE"


def provide_inputs(command):
    """Makes the files that a page takes for granted."""
    run_file = None
    for word in command.split():
        if word.endswith(".yaml"):
            run_file = word
        if Path(word.split("=")[-1]).exists():
            continue
        if word == run_file:
            for example in ROOT.glob(f"examples/*/{word}"):
                for path in example.parent.iterdir():
                    if not Path(path.name).exists():
                        shutil.copy(path, ".")
        elif word == "stored.h5":
            shutil.copy(STORED / "1/line.policy.h5", word)
        elif word == "data=logged.csv":
            nestor(f"simulate {run_file} --set simulate.episodes=1 -o logged.csv")


def run_page(name, page):
    """Ends in the folder where the page's commands end."""
    os.mkdir("page")
    os.chdir("page")
    Path("build").symlink_to(ROOT / "tests/docs/bin")
    Path("jobs").symlink_to(ROOT / "jobs")
    env = os.environ | {
        "FULL_SIZED": os.environ["NESTOR"],
        "NESTOR": "nestor",
        "PATH": f"{ROOT}/tests/docs/bin:{os.environ['PATH']}",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
    }
    # Pages that are not followed step by step may show several ways to train one model.
    if name not in ("README.md", "tutorial.md"):
        env["ALTERNATIVES"] = "1"

    for command in commands_to_run(name, page):
        if command.startswith("cd "):
            os.chdir(command.split()[1])
        elif ORDINARY.match(command):
            shell(command, env=env)
        elif STARTS_NESTOR.match(command):
            for placeholder, value in PLACEHOLDERS.items():
                command = re.sub(placeholder, value, command)
            provide_inputs(command)
            before = folder_contents()
            answer = shell(command, env=env).stdout
            awaits_input = " act " in command
            assert answer or folder_contents() != before or awaits_input, f"{command} did nothing"


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, page in PAGES.items()
        if name in RESULTS or any(map(STARTS_NESTOR.match, commands_to_run(name, page)))
    ],
)
@pytest.mark.slow
def test_a_page_runs_as_written(name):
    run_page(name, PAGES[name])
    for result in RESULTS.get(name, []):
        assert Path(result).stat().st_size > 0
    if name == "tutorial.md":
        assert len(Path("patient.csv").read_text().splitlines()) == 8


@pytest.mark.without_nestor
@pytest.mark.parametrize("name", PAGES)
def test_every_command_on_a_page_is_known(name):
    check_commands_are_known(name, PAGES[name])


@pytest.mark.without_nestor
def test_the_tests_that_run_the_other_commands_exist():
    scripts = [*ROOT.glob("tests/*/test_*.py"), *ROOT.glob("tests/*/*_test.sh")]
    tests = {name for path in scripts for name in re.findall(r"\btest_(\w+)\(", path.read_text())}
    assert set(ELSEWHERE.values()) - tests == {None}


@pytest.mark.without_nestor
@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("Text.\n\n    frobnicate pendulum.yaml", "no test runs"),
        ("Then `make bench-nothing`.", "No rule to make target"),
    ],
)
def test_an_unknown_command_on_a_page_is_caught(page, message):
    with pytest.raises(AssertionError, match=message):
        check_commands_are_known("page.md", page)


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("```sh\nnestor train pendulum.yaml --fast\nnestor example\n```", "has no option --fast"),
        ("Use `nestor\nteach` for this.", "no command 'teach'"),
        (
            "```c\n#include <nestor/model.h>\noops x;\n```\n```yaml\nmodel: pendulum.c\n```\n\n"
            "    nestor check pendulum.yaml",
            "pendulum.c:2",
        ),
    ],
    ids=["option", "command", "model"],
)
def test_a_wrong_command_on_a_page_is_caught(page, message):
    with pytest.raises(AssertionError, match=message):
        run_page("page.md", page)
