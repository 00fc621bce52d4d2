"""The cache of compiled models, watched through a compiler that logs the units that it builds."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from harness import TINY, command_line, fails, nestor, refuses, stop_early, summary, table, write
from harness.small_model import write_model

HEIGHT_MODEL = "#include <nestor/model.h>\n#include {}\nSTATE(a);\nINITIAL {{ x->a = HEIGHT; }}\n"


@pytest.fixture(autouse=True)
def own_cache(folder, monkeypatch):
    """The compiler runs the scripts `before` and `after`, if they exist, around each build."""
    write(
        "logging-cc",
        f"""
        #!/bin/bash
        [[ $1 != --version ]] || {{ cat {folder}/version; exit; }}
        [[ $* == *model.so* ]] || exec gcc "$@"
        echo >>{folder}/builds
        [[ ! -e {folder}/before ]] || source {folder}/before
        gcc "$@" || exit
        [[ ! -e {folder}/after ]] || source {folder}/after
        """,
    )
    Path("logging-cc").chmod(0o755)
    write("version", "12.1")
    write("builds", "")
    monkeypatch.setenv("NESTOR_CC", str(folder / "logging-cc"))
    monkeypatch.setenv("NESTOR_CACHE", str(folder / "cache"))


def builds():
    """How many libraries have been compiled since this was last asked."""
    count = len(Path("builds").read_text())
    write("builds", "")
    return count


def entries():
    return sorted(Path("cache/builds").iterdir(), key=lambda path: path.stat().st_size)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def write_height_model(header='"config.h"', folder="."):
    write(f"{folder}/m.c", HEIGHT_MODEL.format(header))
    write(f"{folder}/m.yaml", "{model: m.c, time: {horizon: 1}}\n")


def height(run="m.yaml", **options):
    nestor("simulate -o out.csv --force", run, **options)
    return table("out.csv")["a"][-1]


def test_an_edited_header_is_noticed_and_odd_names_stay_text():
    """The name would break a shell command, a make rule or a C string."""
    odd = 'a b "c" $(touch hit) `touch hit` #d'
    write_height_model('"my $constants.h"', odd)
    write(f"{odd}/my $constants.h", "#define HEIGHT 7\n")
    output = f"{odd}/out.csv"
    assert summary("simulate", f"{odd}/m.yaml", "-o", output)["output"] == output
    assert Path(output).read_text().endswith("\n1,1,7\n")
    Path(odd).rename("moved")
    nestor("simulate moved/m.yaml --set time.horizon=2", ranks=3)
    assert builds() == 2
    for value in [8, 9]:
        write("moved/my $constants.h", f"#define HEIGHT {value}\n")
        assert (height("./moved/m.yaml"), builds()) == (value, 2)
    assert not Path("hit").exists()
    assert mode("cache") == 0o700


@pytest.mark.parametrize(
    ("hook", "unit"), [("before", "outline"), ("after", "outline"), ("before", "model")]
)
def test_a_header_that_is_edited_during_the_compile_is_neither_mixed_in_nor_cached(hook, unit):
    write_height_model()
    write("config.h", "#define HEIGHT 1\n")
    write(hook, f"[[ $* != */{unit}_unit.c* ]] || echo '#define HEIGHT 5' >config.h\n")
    stderr = nestor("simulate m.yaml -o out.csv", status=1).stderr
    assert "m.c: a header changed while this model was being compiled" in stderr
    Path(hook).unlink()
    assert height() == 5
    write("config.h", "#define HEIGHT 1\n")
    assert height() == 1


def test_an_edit_that_is_undone_during_the_compile_leaves_no_trace():
    write_height_model()
    write("config.h", "#define HEIGHT 1\n")
    write("before", "[[ $* != */model_unit.c* ]] || echo '#define HEIGHT 5' >config.h\n")
    write(
        "after",
        "[[ $* != */model_unit.c* ]] || { echo '#define HEIGHT 1' >config.h; rm before after; }\n",
    )
    assert (height(), builds()) == (1, 3)


@pytest.mark.parametrize("variable", ["CPATH", "C_INCLUDE_PATH"])
def test_headers_on_a_search_path_are_tracked(variable):
    write_height_model("<config.h>", "model")
    env = {variable: "first:second"}
    write("second/config.h", "#define HEIGHT 1\n")
    assert (height("model/m.yaml", env=env), builds()) == (1, 2)
    assert (height("model/m.yaml", env=env), builds()) == (1, 0)
    write("second/config.h", "#define HEIGHT 2\n")
    assert height("model/m.yaml", env=env) == 2
    write("first/config.h", "#define HEIGHT 3\n")
    assert height("model/m.yaml", env=env) == 3
    assert height("model/m.yaml", env={variable: "second"}) == 2


@pytest.mark.slow
def test_a_checkpoint_notices_a_header_in_c_include_path():
    env, run = {"C_INCLUDE_PATH": "lib"}, "filter m.yaml --set filter.method=bootstrap"
    write_model("#include <config.h>", path="model/m.c", OBSERVE="m += HEIGHT;")
    write("lib/config.h", "#define HEIGHT 0\n")
    stop_early(run, env=env)
    write("lib/config.h", "#define HEIGHT 1\n")
    assert "the model has changed" in nestor(run, env=env, status=2).stderr
    write("lib/config.h", "#define HEIGHT 0\n")
    # An older checkpoint has the digest that the same text gets with no header of the user's.
    Path("m.filter.h5.checkpoint").rename("saved")
    write("system-cc", '#!/bin/sh\nexec gcc -isystem "$PWD/lib" "$@"\n')
    Path("system-cc").chmod(0o755)
    stop_early(run, env={"NESTOR_CC": Path("system-cc").resolve()})
    assert "resuming" in nestor(run, env=env).stderr
    Path("saved").rename("again.h5.checkpoint")
    assert "resuming" in nestor(f"{run} -o again.h5", env=env).stderr


def test_a_header_that_newly_hides_another_is_noticed():
    write_height_model('"lib/outer.h"')
    write("lib/outer.h", '#include "config.h"\n')
    write("config.h", "#define HEIGHT 1\n")
    assert height() == 1
    write("lib/config.h", "#define HEIGHT 2\n")
    assert height() == 2


def test_a_header_among_the_systems_is_tracked(folder):
    write_height_model("<config.h>")
    write("system-cc", f'#!/bin/sh\nexec gcc -isystem {folder}/system "$@"\n')
    Path("system-cc").chmod(0o755)
    for value in [1, 2]:
        write("system/config.h", f"#define HEIGHT {value}\n")
        assert height(env={"NESTOR_CC": "./system-cc"}) == value


def test_each_compiler_and_c_library_has_entries_of_its_own(folder):
    write_height_model()
    write("config.h", "#define HEIGHT 1\n")
    write("glibc.c", 'const char *gnu_get_libc_version(void) { return "2.17"; }\n')
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", "glibc.so", "glibc.c"], check=True)
    older = {"LD_PRELOAD": folder / "glibc.so"}
    for expected in [2, 0]:
        for version, env in [("12.1", {}), ("13.2", {}), ("13.2", older)]:
            write("version", version)
            assert (height(env=env), builds()) == (1, expected)


@pytest.mark.parametrize("ranks", [None, 3])
def test_an_entry_that_fails_to_load_is_rebuilt(folder, ranks):
    write_height_model()
    write("config.h", "#define HEIGHT 1\n")
    subprocess.run(["gcc", "-shared", "-o", "gone.so", "-x", "c", "/dev/null"], check=True)
    write("before", f'set -- "$@" -Wl,--no-as-needed {folder}/gone.so\n')
    assert (height(), builds()) == (1, 2)
    Path("before").unlink()
    Path("gone.so").unlink()
    assert (height(ranks=ranks), builds()) == (1, 2)
    assert (height(ranks=ranks), builds()) == (1, 0)


def test_damaged_entries_and_unsafe_folders_are_not_trusted():
    nestor("simulate outbreak.yaml -o first.csv")
    needed = builds()
    assert needed == len(entries()) >= 2
    for entry in entries():
        with entry.open("r+b") as file:
            file.seek(5000)
            file.write(b"junk")
    nestor("simulate outbreak.yaml -o second.csv")
    assert builds() == needed
    Path("cache").chmod(0o777)
    nestor("simulate outbreak.yaml -o third.csv")
    assert builds() == needed
    assert len({Path(f"{name}.csv").read_bytes() for name in ["first", "second", "third"]}) == 1


def test_the_cache_is_private_whatever_the_umask_and_the_folder():
    Path("cache/builds").mkdir(parents=True)
    for path in ["cache", "cache/builds"]:
        Path(path).chmod(0o755)
    nestor("simulate line.yaml", umask=0)
    assert [mode(path) for path in ["cache", "cache/builds", *entries()]] == [
        0o755,
        0o700,
        0o600,
        0o600,
    ]
    assert builds() == 2
    # An entry that someone else could have written is built again.
    smaller = entries()[0]
    smaller.chmod(0o666)
    nestor("simulate line.yaml --force")
    assert (builds(), mode(smaller)) == (1, 0o600)
    if os.geteuid() == 0:
        shutil.chown(smaller, "nobody")
        nestor("simulate line.yaml --force")
        assert builds() == 1


def test_processes_may_share_an_empty_cache():
    runs = [subprocess.Popen(command_line(f"simulate outbreak.yaml -o {i}.csv")) for i in range(4)]
    assert [run.wait(600) for run in runs] == [0] * 4
    assert len({Path(f"{i}.csv").read_bytes() for i in range(4)}) == 1
    assert len(entries()) == 2


@pytest.mark.slow
def test_a_filled_cache_needs_no_compiler():
    nestor("check line.yaml --target x86-64")
    assert len(entries()) == 6  # `simulate` and `train` have kernels of their own, for two CPUs
    refuses("knows no CPU", "check line.yaml --target no-such-cpu")
    Path("logging-cc").unlink()
    nestor(f"train line.yaml {TINY} --set 'priors.slope=normal(3, 2)'")
    assert Path("line.train.h5").exists()
    fails("cannot run the compiler", "train counts.yaml")


def test_a_node_that_cannot_compile_takes_any_toolchains_entry_but_not_a_stale_one():
    write_height_model()
    write("config.h", "#define HEIGHT 1\n")
    assert height() == 1
    write("version", "8.5")
    write("before", 'set -- "$@" -nostdinc\n')
    assert height(ranks=2) == 1
    Path("logging-cc").unlink()
    assert height() == 1
    write("config.h", "#define HEIGHT 2\n")
    fails("cannot run the compiler", "simulate m.yaml")
