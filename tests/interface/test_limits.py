"""The limits in docs/files.md.

Time that grew with the square of these inputs would pass the limit on CPU seconds many times over.
"""

import os
import re
from pathlib import Path

import pytest

from harness import nestor, refuses, write
from harness.rlimit import limited
from harness.stored import use_stored


def repeated(count, text):
    """With # replaced by the number of each repetition."""
    return "".join(text.replace("#", str(number)) for number in range(count))


# A function that makes the run file, and the message from the line number on.
RUN_FILES = {
    "brackets": (lambda: "[" * 3_000_000, "1: a run file may hold"),
    "depth": (lambda: "{a: " * 17 + "}" * 17, "1: .*nested 16 deep"),
    "aliases of aliases": (
        lambda: (
            "a0: &a0 [1, 1]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(14))
        ),
        r"\d: a run file may hold",
    ),
    "aliases of a long text": (
        lambda: f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 100_000}]",
        "2: a run file may hold",
    ),
    "blank lines": (
        lambda: "model: a\n" + "\n" * 200_000 + " b\n",
        "50.: .*500 blank lines in a row",
    ),
    "directives": (lambda: repeated(100_000, "%TAG !a#! b\n"), "50.: .*directives"),
}


@pytest.mark.parametrize("name", RUN_FILES)
def test_run_files_past_a_limit_are_refused_at_once(name):
    text, message = RUN_FILES[name]
    Path("run.yaml").write_text(text())
    refuses(f"^run.yaml:{message}", "check run.yaml", **limited(cpu_seconds=3))


def test_a_deep_key_on_the_command_line_is_refused_at_once():
    key = "filter.against" + ".a" * 50_000
    refuses("^--set: .*nested 16 deep", f"check line.yaml --set {key}=1", **limited(cpu_seconds=3))


def test_a_character_beyond_unicode_is_refused_at_once():
    Path("run.yaml").write_bytes(b"%\xf6\x9b\x9e\x92a\n")
    refuses("^run.yaml:1: .*save it as UTF-8", "check run.yaml", **limited(cpu_seconds=3))


def test_a_run_file_just_within_the_limits_is_read_to_its_end():
    keys = repeated(95_000, "  a#: &a# 1\n") + repeated(95_000, "  b#: *a#\n")
    Path("run.yaml").write_text(f"parameters:\n{keys}sede: 1\n")
    refuses("^run.yaml:190002: unknown key 'sede'", "check run.yaml", **limited(cpu_seconds=3))


@pytest.mark.parametrize(
    ("command", "size", "limit"),
    [
        ("check large", 4_000_001, "4 MB"),
        ("check line.yaml --set model=large", 4_000_001, "4 MB"),
        ("filter nile.yaml --set data=large", 2_000_000_001, "2 GB"),
        ("act large", 2_000_000_001, "2 GB"),
    ],
)
def test_large_files_are_refused_unread(command, size, limit):
    Path("large").touch()
    os.truncate("large", size)
    done = nestor(command, status=2, **limited(cpu_seconds=3, memory=1_500_000_000))
    Path("large").unlink()
    assert f"over the limit of {limit}" in done.stderr


def test_wide_tables_take_linear_time():
    write("wide.c", "#include <nestor/model.h>\nOBSERVATION(y[4096]);\nOBSERVE {}\n")
    write("wide.yaml", "{model: wide.c, data: wide.csv}")
    # An unnamed first column is compared with every other, and the mistake is met last.
    rows = "".join(f"{time}{';1' * 4096}\n" for time in [*range(1, 201), "x"])
    write("wide.csv", repeated(4096, ";y[#]") + "\n" + rows)
    refuses("^wide.csv:202: 'x' .* is not a time", "filter wide.yaml", **limited(cpu_seconds=5))


def test_a_long_header_is_refused():
    write("long.csv", repeated(200_000, "note#,") + "year,flow\n1,2\n")
    refuses(
        "^long.csv:1: a header may hold at most 1048575 bytes",
        "filter nile.yaml --set data=long.csv",
        **limited(cpu_seconds=5),
    )


def test_a_long_name_of_a_series_is_refused():
    write("label.csv", f"river,year,flow\n{'a' * 1001},1,2\n")
    refuses(
        "^label.csv:2: .*at most 1000 bytes",
        "filter nile.yaml --set 'data={file: label.csv, group: river}'",
        **limited(cpu_seconds=5),
    )


def test_act_goes_on_after_a_line_that_is_too_long():
    use_stored(2)
    lines = Path("decay.seen.csv").read_text()
    clean = nestor("act decay.policy.h5", stdin=lines)
    done = nestor("act decay.policy.h5", stdin="1" * 2**20 + "\n" + lines, status=2)
    assert re.match("stdin:1: a line may hold at most 1048575 bytes", done.stderr)
    assert len(clean.stdout.splitlines()) == 3
    assert done.stdout == clean.stdout
