"""Models that are wrong, or that a method cannot use."""

from pathlib import Path

import pytest

from harness import assert_close, edit, fails, nestor, refuses, summary, table

SAMPLE = "sample(next->velocity, normal(x->velocity + dt * (gravity + drive), 0.1 * sqrt(dt)));"
PARAMETERS = "with mass = [0-9.]+, length = [0-9.]+"


def variant(old, new):
    """changed.c is the pendulum with that replacement, and changed.yaml runs it."""
    edit("pendulum.c", old, new, into="changed.c")
    edit("pendulum.yaml", "pendulum.c", "changed.c", into="changed.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x->angle = 0;", "x->angle = 0", "9:.*error: expected ';'"),
        ("p->mass", "p->mas", "15:.*did you mean 'mass'"),
        ("normal(x->v", "norml(x->v", "17:.*did you mean 'nestor_distribution_normal'"),
        (", 0.1 * sqrt(dt)", "", "17:.*too few arguments"),
        ("sin(x->angle)", "abs(x->angle)", "14: .*write fabs"),
        ("sample(next->v", "sample(x->v", "17:.*error: .*const"),
        (
            "INITIAL {",
            "double noise(void) { return draw(normal(0, 1)); } INITIAL {",
            "8: .*belong in INITIAL, TRANSITION or OBSERVE",
        ),
        ("INITIAL {", "double lost(void); INITIAL { lost();", " undefined reference to .lost"),
        ("ACTION(torque)", "ACTION(torque, mass)", "6: 'mass' is also declared on line 4"),
        ("ACTION(torque);", "ACTION(torque); COUNTERS(angel);", "6: .*did you mean 'angle'"),
        (
            "ACTION(torque);",
            "ACTION(torque); OBSERVATION(seen);",
            "6: nothing sets the observation",
        ),
        ("STATE(angle, velocity)", "STATE(angle, velocity, big[5000])", "5: .* at most 4096"),
    ],
)
def test_compile_errors_are_the_compilers_own(old, new, message):
    variant(old, new)
    refuses(f"^changed.c:{message}", "train changed.yaml")


def test_a_missing_brace_is_named():
    Path("pendulum.c").write_text(Path("pendulum.c").read_text().removesuffix("}\n"))
    refuses("^pendulum.c:17: the file ends inside a block", "train pendulum.yaml")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("new", "message"),
    [
        (
            "@ next->velocity *= 0.9;",
            "17: this `sample` cannot be scored, because 'velocity' is changed after it",
        ),
        ("@ @", "17: .*sampled twice"),
        (
            "double kick; sample(kick, normal(0, 0.02)); next->velocity += gravity + drive + kick;",
            "17: .*not a field",
        ),
        (
            "next->velocity += dt * (gravity + drive) + draw(normal(0, 0.02));",
            "17: TRANSITION draws a value",
        ),
        ("@ factor(-x->angle);", "17: TRANSITION uses `factor`"),
        (
            "@ next->angle += dt * dt * drive;",
            "13: in TRANSITION, 'angle' is observed without noise but depends on an unknown",
        ),
        ("if (p->mass > 1) @", "17: .*an unknown parameter decides whether"),
    ],
)
def test_samples_that_cannot_be_scored_are_refused(new, message):
    variant(SAMPLE, new.replace("@", SAMPLE))
    refuses(f"^changed.c:{message}", "train changed.yaml")


@pytest.mark.slow
def test_a_field_without_noise_can_only_be_simulated():
    variant(SAMPLE, "sample(next->velocity, normal(gravity + drive, 0));")
    refuses("^changed.c:17: .*'velocity' is observed without noise", "train changed.yaml")
    refuses("observed without noise", "evaluate changed.yaml", ranks=3)
    refuses("observed without noise", "check changed.yaml")
    nestor("simulate changed.yaml")
    assert table("changed.simulate.csv")["velocity"].std() > 0


def test_training_needs_an_action():
    refuses("^outbreak.c:7: there is nothing to control", "train outbreak.yaml")


@pytest.mark.slow
def test_a_flaw_in_a_rare_branch_is_found_while_running():
    """The trial episodes never take this torque."""
    variant(SAMPLE, f"{SAMPLE} if (fabs(u->torque - 0.5) < 1e-4) next->velocity = 0;")
    assert summary("check changed.yaml --set time.horizon=5")["methods"]["train"]["admitted"]
    refuses(
        "^changed.c:17: .*changed after it",
        "evaluate changed.yaml --set time.horizon=5 --set evaluate.baselines=random"
        " --set evaluate.contrasts=0",
        ranks=2,
    )


@pytest.mark.parametrize("command", ["simulate", pytest.param("train", marks=pytest.mark.slow)])
def test_an_invalid_argument_names_the_line_arguments_step_and_parameters(command):
    variant("0.1 * sqrt(dt)", "0.11 - t / 4")
    fails(
        r"^changed.c:17: invalid arguments in normal\(.*, -0.002[0-9]*\) at step 10 \(t = 0.45\), "
        + PARAMETERS,
        f"{command} changed.yaml",
    )


@pytest.mark.slow
def test_a_nan_names_the_field_step_and_parameters():
    variant("dt * x->velocity;", "dt * x->velocity + sqrt(1 - t);")
    fails(
        rf"^changed.c:13: TRANSITION gave angle = nan at step 22 \(t = 1.05\), {PARAMETERS}",
        "train changed.yaml",
    )


@pytest.mark.slow
def test_every_layout_blames_the_same_rare_particle():
    variant("0.1 * sqrt(dt)", "0.02 * sqrt(1.5 - p->mass)")
    command = "train changed.yaml --set train.trajectories=4096"
    pattern = r"^changed.c:17: invalid arguments in normal\(.*, nan\) at step 1 .* mass = 1\.[5-9]"
    assert fails(pattern, command) == fails(pattern, command, ranks=3)


@pytest.mark.slow
def test_users_names_and_macros_do_not_meet_the_engines():
    variant(
        "PARAMS(",
        "#define size 3\n#define weight )\n#define count (\n"
        "#define context (\n#define watch (\n#define line (\n#define mode (\n#define cleanup (\n"
        "static const double gamma = 1, y0 = 2;\n"
        "static double step(double row) { return fmax(row, M_PI * gamma * y0); }\n"
        "static double pick(const double *from, int i) { return from[i]; }\nPARAMS(",
    )
    assert summary("check changed.yaml")["methods"]["train"]["admitted"] is True


def test_check_reports_that_a_model_admits_no_training():
    methods = summary("check outbreak.yaml")["methods"]
    assert (methods["simulate"]["admitted"], methods["train"]["admitted"]) == (True, False)
    assert "nothing to control" in methods["train"]["reason"]


@pytest.mark.slow
def test_check_reports_the_noise_and_whether_a_model_vectorises():
    found = summary("check counts.yaml")
    assert found["methods"]["train"]["admitted"] is True
    assert (found["gaussian"], found["unknowns"]) == (False, ["rate"])
    refuses(
        "the gaussian stage reward needs normal noise",
        "train counts.yaml --set train.stage_reward=gaussian",
    )
    variant("p->length * sin", "lgamma(p->length + 2) * sin")
    assert summary("check changed.yaml")["vectorised"] is False


@pytest.mark.parametrize("setting", ["train.trajectories", "train.particles", "time.horizon"])
def test_memory_is_linear_in_each_size(setting):
    small, middle, large = (
        summary(f"check line.yaml --threads 1 --set {setting}={size}")["memory_bytes"]
        for size in [2048, 4096, 8192]
    )
    assert middle > small
    assert_close((large - middle) / (middle - small), 2, 0.01)
