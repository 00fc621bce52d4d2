"""A model that crashes, or never returns, ends the run with one message that names the block."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import assert_estimate, command_line, edit, fails, nestor, stop_early, summary, write
from harness.small_model import exact_log_likelihood, write_model, write_pde

# The parameter w[0] chooses the fault, so that one compiled model serves for all. Each strikes one
# particle in thousands, and so is met in a filter's own loop, on any thread.
FAULTS = """
    #include <assert.h>
    #include <stdlib.h>
    static const double table[4] = {1, 2, 3, 4};
    static double shared[2];
    static __attribute__((noipa)) void put(double *place, double v) { *place = v; }
    static double deep(double v) { return v == -1 ? 0 : sin(deep(v + 1)); }
    static double fault(int kind, double v) {
        int zero = (int)(v / 100);
        if (kind == 1) return 10 / zero;
        if (kind == 2) put((double *)(size_t)zero, v);
        if (kind == 3) put(shared, v);
        if (kind == 4) abort();
        if (kind == 5) assert(v < 0);
        if (kind == 6) exit(0);
        if (kind == 7) return deep(v);
        if (kind == 8) while (v > 1) v = v * v;
        if (kind == 9) return table[(int)v + 1];
        return 0;
    }
"""
CRASHES = {
    1: "faults.h:9: TRANSITION divided an integer by zero",
    2: "faults.h:5: TRANSITION used memory that is not its own",
    3: "faults.h:5: TRANSITION wrote to a global or static variable",
    4: "faults.h:12: TRANSITION aborted",
    5: "faults.h:13: TRANSITION failed its assertion `v < 0`",
    6: r"faults.h:14: TRANSITION called exit\(0\)",
    7: "faults.h:6: TRANSITION overflowed the stack",
    8: "faults.h:16: TRANSITION has spent over 0.5 s in one call.* endless loop",
    9: r"faults.h:17: TRANSITION used the index [4-6], .* 'double \[4\]'",
}
PARTICLES = "filter m.yaml --set filter.method=bootstrap"
IMPATIENT = {"NESTOR_BLOCK_TIMEOUT": 0.5}


def write_faulty_model(condition="x->a > 3"):
    write("faults.h", FAULTS)
    write_model(
        '#include "faults.h"', TRANSITION=f"if ({condition}) m += fault((int)p->w[0], x->a);"
    )


def fails_once(pattern, command, **options):
    stderr = fails(pattern, command, env=IMPATIENT, timeout=120, **options)
    assert stderr.count("\n") == 1, stderr


@pytest.mark.parametrize("kind", CRASHES)
def test_a_crash_names_its_block_and_line(kind):
    write_faulty_model()
    fails_once(CRASHES[kind], f"filter m.yaml --threads 2 --set parameters.w={kind}")


@pytest.mark.parametrize("kind", [2, 6, 7, 8])
def test_ranks_give_one_message_between_them(kind):
    write_faulty_model()
    fails_once(CRASHES[kind], f"filter m.yaml --threads 1 --set parameters.w={kind}", ranks=3)


def test_a_crash_on_some_ranks_ends_them_all():
    write_model(
        'char *variable(const char *name) __asm__("secure_getenv");',
        OBSERVE="""if (*variable("OMPI_COMM_WORLD_RANK") != '0') __builtin_abort();""",
    )
    fails_once("^m.c:8: OBSERVE aborted", f"{PARTICLES} --threads 1", ranks=3)


def test_a_crash_leaves_the_checkpoint_and_the_output():
    write_faulty_model()
    nestor("filter m.yaml")
    stop_early("filter m.yaml -o other.h5")
    assert Path("other.h5.checkpoint").exists()
    fails_once(CRASHES[2], "filter m.yaml --force --set parameters.w=2")


def test_a_crash_in_a_vectorised_block_is_traced():
    write_model(OBSERVE="m += 1000 / ((int)p->w[0] - (int)t + 9);")
    fails_once("^m.c:8: OBSERVE divided an integer by zero", "filter m.yaml")
    fails_once("^m.c:8: OBSERVE divided", "simulate m.yaml --set time.horizon=20")


def test_an_index_that_depends_on_the_time_is_checked_and_still_vectorises():
    write_model("static double dose[50];", TRANSITION="m += dose[(int)(t * p->s)];")
    found = summary(PARTICLES)
    assert_estimate(
        found["log_likelihood"], found["stderr"], exact_log_likelihood(), max_stderr=0.1
    )
    for run in PARTICLES, "filter m.yaml":
        fails_once("^m.c:7: TRANSITION used the index 50,", f"{run} --force --set parameters.s=2")


def test_an_index_that_depends_on_the_state_or_goes_through_a_pointer_is_checked():
    write_model(
        "static double cost[4]; static double at(const double *v, int i) { return v[i]; }",
        TRANSITION="m += cost[(int)fabs(x->a * p->w[0])];",
        OBSERVE="factor(at(cost, (int)(t * p->w[1])));",
    )
    fails_once("^m.c:7: TRANSITION used the index 4,", "filter m.yaml --set parameters.w=[1.2,0]")
    fails_once(
        "^m.c:2: OBSERVE used an index that is outside", "filter m.yaml --set parameters.w=[0,0.1]"
    )


@pytest.mark.slow
def test_a_reward_is_watched():
    edit("lever.c", "REWARD {", "REWARD { double k[2] = {t, 1}; if (k[(int)t] < 0) return 0;")
    fails_once(r"^lever.c:\d+: REWARD used the index 2,", "train lever.yaml")


@pytest.mark.parametrize(
    ("block", "code", "message"),
    [
        ("INITIAL", "m += 1 % (int)x;", "4: INITIAL divided an integer by zero"),
        ("RATE", "double k[4] = {0}; k[0] = t; m += k[(int)(5 * t)];", "5: RATE used the index 4,"),
        ("FLUX", "for (m = t; m != 1;) m += 0.3;", "6: FLUX has spent over 0.5 s"),
    ],
)
def test_a_pde_is_watched(block, code, message):
    write_pde(**{block: code})
    fails_once(f"^m.c:{message}", "solve m.yaml", ranks=2 if block == "FLUX" else None)


def test_a_long_kernel_is_not_taken_for_an_endless_loop():
    write_faulty_model()
    found = summary(
        "filter m.yaml --threads 1 --set 'filter={particles: 400000, replicates: 8}'",
        env={"NESTOR_BLOCK_TIMEOUT": 0.1},
    )
    assert found["timing"]["evaluate_seconds"] > 0.5
    assert abs(found["log_likelihood"] - exact_log_likelihood()) < 0.1


def processor_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.slow
def test_sigterm_ends_a_run_that_cannot_reach_a_checkpoint():
    """The loop is met only after the audit, when SIGTERM has become a request to save."""
    write_faulty_model("x->a > 4.5")
    line = command_line("filter m.yaml --threads 1 --set parameters.w=8")
    patient = os.environ | {"NESTOR_BLOCK_TIMEOUT": "1000"}
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=patient) as run:
        try:
            while run.poll() is None and processor_seconds(run) < 1.5:
                time.sleep(0.1)
            run.send_signal(signal.SIGTERM)
            stderr = run.communicate(timeout=15)[1]
        finally:
            run.kill()
    assert run.returncode == 128 + signal.SIGTERM
    assert "stopped without a new checkpoint" in stderr
