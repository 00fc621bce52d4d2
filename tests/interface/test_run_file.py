"""Run files and command lines, good and bad."""

import shutil
from pathlib import Path

import pytest

from harness import TINY, assert_same_result, dataset, edit, nestor, refuses, write

PRIORS = "priors:\n  mass: lognormal(0, 0.1)\n  length: lognormal(0, 0.1)"
LENGTH = "length: lognormal(0, 0.1)"
LAST_LINE = "objective: information\n"

# A text in pendulum.yaml, its replacement, and the message from the line number on.
MISTAKES = [
    ("priors", "prior", "3: unknown key 'prior'; did you mean 'priors'"),
    ("horizon", "horizn", "8: unknown key 'time.horizn'; did you mean 'horizon'"),
    ("  objective", "objective", "10: .*belongs indented under 'train:'"),
    ("  length", "  lenght", "5: .*no field 'lenght'; did you mean 'length'"),
    (f"  {LENGTH}\n", "", "3: the parameter 'length' has neither a value nor a prior"),
    ("  length", "  mass", "5: 'mass' is given twice"),
    (LENGTH, "length: lognormal(0, -0.1)", r"5: the prior lognormal\(0, -0.1\) is impossible"),
    (LENGTH, "length: uniform(2, 1)", r"5: the prior uniform\(2, 1\) is impossible"),
    (LENGTH, "length: lognorml(0, 0.1)", "5: .*did you mean 'lognormal'"),
    (LENGTH, "length: gamma inverse(2, 1)", "5: there is no distribution 'gamma inverse'"),
    (LENGTH, "length: lognormal(0)", r"5: .*has 1 argument; write lognormal\(meanlog, sdlog\)"),
    (LENGTH, "length: lognormal(0, sd=0.1)", "5: .*'sd=0.1' is not a number"),
    (LENGTH, "length: 1.5", "5: .*A known value goes under"),
    (PRIORS, f"priors: {{mass: lognormal(0, 0.1), {LENGTH}}}", "3: .*put it in quotes"),
    (PRIORS, f"priors: {{mass: lognormal(0, 0.2), {LENGTH}}}", "3: .*put it in quotes"),
    (PRIORS, "parameters:\n  mass: 1\n  length: 1", "3: every parameter is known"),
    ("[-1, 1]", "[1, -1]", r"7: the bounds of 'torque' are reversed; write \[-1, 1\]"),
    ("[-1, 1]", "[-1, .inf]", "7: 'torque' needs a finite number"),
    ("[-1, 1]", "[-0,5, 0,5]", r"7: the action 'torque' needs \[low, high\]"),
    ("[-1, 1]", "{range: [0, 1], scale: log}", "7: a log scale needs bounds above 0"),
    ("  torque: [-1, 1]\n", "", "1: the action 'torque' has no bounds"),
    ("horizon: 50", "horizon: 2.5", "8: time.horizon must be a whole number"),
    (", horizon: 50", "", "8: time.horizon is missing"),
    ("interval: 0.05", "interval: 0", "8: time.interval must be a number above 0"),
    ("interval: 0.05", "interval:0.05", "8: .*put a space after the colon"),
    ("0.05", "0.05, step: 0.01", "8: with 5 transitions in an interval the seen state has no dens"),
    ("information", "informaton", "10: .*did you mean 'information'"),
    ("  torque", "\ttorque", "7: this is not valid YAML"),
    (LENGTH, "length: lognormal(0,\xa00.1)", "5: this line has a non-breaking space"),
    ("pendulum.c", "missing.c", "2: cannot read missing.c"),
    (LAST_LINE, LAST_LINE + "solve: {order: 2}\n", "11: 'solve' is only for a PDE"),
    (LAST_LINE, LAST_LINE + "---\nseed: 2\n", "12: a second YAML document"),
    (LAST_LINE, LAST_LINE + "seed: &loop [*loop]\n", r"11: the alias \*loop names no anchor"),
    (
        LAST_LINE,
        LAST_LINE + "  trajectories: 1e9\n",
        "11: this run needs .* of memory .* lower train.trajectories",
    ),
    ("horizon: 50", "horizon: 1e7", "8: this run needs .* of memory .* lower time.horizon"),
]


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_mistakes_name_their_line(old, new, message):
    edit("pendulum.yaml", old, new)
    refuses(f"^pendulum.yaml:{message}", "train pendulum.yaml")


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train pendulum.yaml --set model=changed.c", "^changed.c:15:.*has no member named"),
        ("train pendulum.yaml --set train.iteration=5", "^--set train.iteration=5: unknown key"),
        ("train pendulum.yaml --set train.trajectories=1e9", "this run needs"),
        ("train absent.yaml", "cannot read absent.yaml"),
        ("train pendulum.yaml -o absent/out.h5", "^absent/out.h5: cannot write here"),
        ("evaluate pendulum.yaml --policy pendulum.c", "this is not a policy"),
    ],
)
def test_a_refusal_is_printed_once_on_any_rank_count(command, message, ranks):
    edit("pendulum.c", "3 * (u->torque", "3 * (u->torq", into="changed.c")
    refuses(message, command, ranks=ranks)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian pendulum.yaml", "no command 'trian'; did you mean 'train'"),
        ("train", "takes one run file"),
        ("train pendulum.c", "this is a model"),
        ("train pendulum.yaml --sed 3", "no option --sed; did you mean '--se"),
        ("train pendulum.yaml --policy x.h5", "no option --policy"),
        ("train pendulum.yaml -o", "-o needs a value"),
        ("train pendulum.yaml --seed -1", "seed must be a whole number"),
        ("train pendulum.yaml --set seed", "write key.path=value"),
        ("train pendulum.yaml --device cuda", "takes auto, cpu or gpu"),
        ("example pendlum", "did you mean 'pendulum'"),
    ],
)
def test_command_line_mistakes(command, message):
    refuses(message, command)


def test_the_help_lists_the_commands():
    assert "nestor train" in nestor("--help").stdout


def test_files_as_people_save_them_give_the_same_result():
    run, model = Path("pendulum.yaml").read_text(), Path("pendulum.c").read_text()
    write("saved/pendulum.c", "\ufeff" + model.replace("\n", " \r\n"))
    write("saved/windows.yaml", "\ufeff" + run.replace("\n", "\r\n"))
    write("saved/spelled.yaml", f"---\n{run}---")
    spellings = {"0.05": "1/20", "50": "5e1", "(0, 0.1)": " ( 0.0 ,.1 )", " 1]": " +1]"}
    for old, new in spellings.items():
        edit("saved/spelled.yaml", old, new)
    shutil.copy("pendulum.yaml", "saved/alias.yaml")
    edit("saved/alias.yaml", "mass: ", "mass: &same ")
    edit("saved/alias.yaml", LENGTH, "length: *same")

    nestor("simulate pendulum.yaml -o clean.csv")
    for name in "windows", "spelled", "alias":
        nestor(f"simulate saved/{name}.yaml -o {name}.csv")
        assert Path(f"{name}.csv").read_bytes() == Path("clean.csv").read_bytes()


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("latin-1", 11)])
def test_other_encodings_are_refused(encoding, line):
    run = Path("pendulum.yaml").read_text() + "# 20 °C\nseed: 2\n"
    Path("saved.yaml").write_text(run, encoding)
    refuses(f"^saved.yaml:{line}: .*save it as UTF-8", "simulate saved.yaml")


def test_stored_settings_are_a_run_file_that_repeats_the_run():
    run = f"train double-pendulum.yaml {TINY} --set time.horizon=5 --set train.particles=50"
    nestor(f"{run} -o first.h5")
    settings = dataset("first.h5", "settings")
    assert b"particles: 64" in settings
    Path("stored.yaml").write_bytes(settings)
    nestor("train stored.yaml -o second.h5")
    assert_same_result("first.h5", "second.h5")
    assert dataset("first.h5", "model_source") == Path("double-pendulum.c").read_bytes()
