"""Names that would break a command, a script, XML or C that took them as anything but text.

Any of them that ran would leave the file `hit`.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import WRITTEN, nestor, refuses, stop_early, summary, write
from harness.stored import replace_text, use_stored

ODD = "-a b $(touch hit) `touch hit` ${x} %s%n &amp; <c> @d #e;*"
ODDER = ODD + "'\"\\ \t\n"


def xml_text(path):
    return "".join(ElementTree.parse(path).getroot().itertext())


def test_gnuplot_takes_names_as_text():
    name = ODDER + os.fsdecode(b'\xe9 system("touch hit")')
    # The cut at 200 bytes falls within a character.
    write(f"{name}.csv", f"time,episode,{ODD}\\,a{'é' * 120}\n0,1,2,3\n1,1,3,4\n")
    nestor("plot -o", f"{name}.svg", "--", f"{name}.csv")
    assert xml_text(f"{name}.svg").count(ODD) == 2
    assert not Path("hit").exists()


def test_xdmf_takes_names_as_text():
    use_stored(2)
    Path(ODDER).mkdir()
    output = f"./{ODDER}/{ODDER}.h5"
    assert summary("solve rod.yaml --output", output)["output"] == output
    assert f"{ODDER}.h5:/solution/mean" in xml_text(f"{ODDER}/{ODDER}.xdmf")
    assert not Path("hit").exists()


@pytest.mark.parametrize("name", [b"bell\a.h5", b"latin\xe9.h5"])
def test_a_name_that_xml_cannot_hold_is_refused(name):
    use_stored(2)
    refuses("XDMF cannot refer", "solve rod.yaml -o", os.fsdecode(name))


def test_exported_c_takes_names_as_text():
    use_stored(2)
    Path(ODDER).mkdir()
    replace_text("decay.policy.h5", "/policy/seen", "*/\n#error closed ??/\n/* $NAME\\")
    source = f"./{ODDER}/{ODD}.c"
    prefix = summary("export decay.policy.h5 -o", source)["prefix"]
    subprocess.check_call(["gcc", "-std=c99", "-Wall", "-Werror", "-c", source, "-o", "policy.o"])
    assert f" T {prefix}_act\n" in subprocess.check_output(["nm", "policy.o"], text=True)
    refuses("may not hold a quote", "export decay.policy.h5 -o", 'a"b.c')
    assert not Path("hit").exists()


def test_a_run_in_odd_folders_stops_and_resumes(monkeypatch):
    """The settings that a checkpoint stores must read back, with their files' names."""
    use_stored(2)
    Path(ODDER).mkdir()
    shutil.move("bend.yaml", ODDER)
    for suffix in "c", "csv":
        shutil.move(f"bend.{suffix}", f"{ODDER}/{ODDER}.{suffix}")
    Path("cache", ODDER).mkdir(parents=True)
    monkeypatch.setenv("NESTOR_CACHE", f"cache/{ODDER}")
    run = [
        *("fit", f"./{ODDER}/bend.yaml", "--output", f"./{ODDER}.h5"),
        *("--set", f"model={json.dumps(ODDER + '.c')}"),
        *("--set", f"data={json.dumps(ODDER + '.csv')}"),
    ]
    stop_early(*run)
    stop_early(*run)
    assert "resuming" in nestor(*run, status=WRITTEN).stderr
    assert Path(f"{ODDER}.h5").stat().st_size > 0
    assert len(list(Path("cache").rglob("*.build"))) == 3
    assert not Path("hit").exists()


def test_the_compiler_takes_folders_as_text_and_its_work_is_cached(folder):
    write("counting-cc", '#!/bin/bash\n[[ $* != *model.so* ]] || echo >>calls\nexec gcc "$@"\n')
    Path("counting-cc").chmod(0o755)
    model, scratch = Path(ODDER, "model"), Path(f"{ODDER}scratch")
    write(model / "height.h", "#define HEIGHT 7\n")
    write(
        model / "m.c",
        """
        #include <nestor/model.h>
        #include "height.h"
        STATE(a);
        INITIAL { x->a = HEIGHT; }
        """,
    )
    write(model / "m.yaml", "{model: m.c, time: {horizon: 1}}")
    scratch.mkdir()
    env = {"NESTOR_CC": folder / "counting-cc", "NESTOR_CACHE": "cache", "TMPDIR": scratch}
    for _ in range(2):
        nestor("simulate --force --", model / "m.yaml", env=env)
        assert Path("m.simulate.csv").read_text().endswith("\n1,1,7\n")
        assert Path("calls").read_text() == "\n" * 2
    assert not list(scratch.rglob("nestor*"))

    Path("<touch hit").mkdir()
    nestor("plot m.simulate.csv -o m.svg", env={"TMPDIR": "<touch hit"})
    assert "time" in xml_text("m.svg")
    assert not Path("hit").exists()
