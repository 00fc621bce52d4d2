"""HDF5 files that are cut short, damaged, misshapen or foreign, in each place where one is read."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import (
    WRITTEN,
    assert_same_result,
    attribute,
    dataset,
    nestor,
    refuses,
    stop_early,
    summary,
    table,
    write,
)
from harness.pictures import picture_of
from harness.rlimit import limited
from harness.stored import STORED, replace_attribute, replace_text, use_stored

# For each stored file: the name of its copy, and a command that reads the copy.
READERS = {
    "decay.policy.h5": ("copy.h5", "act copy.h5"),
    "lever.checkpoint.h5": ("out.h5.checkpoint", "train lever.yaml -o out.h5"),
    "bend.fit-checkpoint.h5": ("out.h5.checkpoint", "fit bend.yaml -o out.h5"),
    "bend.fit.h5": ("copy.h5", "simulate bend.yaml --set priors_from=copy.h5"),
    "decay.evaluation.h5": ("copy.h5", "plot copy.h5"),
}


def members(stored, group):
    with h5py.File(STORED / "2" / stored) as file:
        return [f"{group}/{name}" for name in file[group]]


DATASETS = {
    "decay.policy.h5": ["/policy/weights", "/policy/action_low", "/policy/input_scale"],
    "lever.checkpoint.h5": ["/policy/adam_mean", "/training/reward", "/policy/weights"],
    "bend.fit-checkpoint.h5": members("bend.fit-checkpoint.h5", "/state"),
    "bend.fit.h5": ["/draws/value", "/draws/parameter", "/draws/support"],
    "decay.evaluation.h5": [
        f"/policy/{name}" for name in ("outcomes", "actions", "belief_low", "seen", "time")
    ],
}

FAULTS = [
    *("link", "external", "virtual", "vast", "longer", "empty"),
    *("unwritten", "strings", "group", "loop", "absent"),
]


@pytest.fixture(autouse=True)
def stored_files(folder):
    use_stored(2)


def refuses_file(path, pattern, command):
    """The only message names the file, and nothing vast is allocated."""
    stderr = refuses(f"^{re.escape(path)}: .*{pattern}", command, **limited(memory=4_000_000_000))
    assert len(stderr.splitlines()) == 1, stderr


def misshape(original, copy, name, fault):
    """Makes a copy in which something else takes the place of a dataset."""
    shutil.copy(original, copy)
    with h5py.File(copy, "r+") as file:
        shape, size = file[name].shape, file[name].size
        del file[name]
        match fault:
            case "link":
                file[name] = h5py.ExternalLink(original, name)
            case "loop":
                file[name] = h5py.SoftLink(name)
            case "external":
                file.create_dataset(name, shape, float, external=[(original, 0, 8 * size)])
            case "virtual":
                layout = h5py.VirtualLayout(shape, float)
                layout[...] = h5py.VirtualSource(original, name, shape)
                file.create_virtual_dataset(name, layout)
            case "vast":
                file.create_dataset(name, (2**20, 2**20), float, chunks=(2**14, 2**14))
            case "longer":
                file[name] = np.zeros(size + 1)
            case "empty":
                file[name] = h5py.Empty(float)
            case "unwritten":
                file.create_dataset(name, shape, float)
            case "strings":
                file[name] = np.full(shape, "", h5py.string_dtype())
            case "nan":
                file[name] = np.full(shape, np.nan)
            case "group":
                file.create_group(name)
            case _:
                assert fault == "absent"


def refuses_misshapen(stored, name, fault):
    copy, command = READERS[stored]
    print(name, fault)
    misshape(stored, copy, name, fault)
    refuses_file(copy, "damaged", command)


@pytest.mark.parametrize("stored", READERS)
def test_cut_foreign_and_later_files_get_one_message(stored):
    copy, command = READERS[stored]
    for end in 0, 100, -100:
        Path(copy).write_bytes(Path(stored).read_bytes()[:end])
        refuses_file(copy, "cut short", command)

    with h5py.File(stored) as original, h5py.File(copy, "w") as foreign:
        original.copy("settings", foreign)
    refuses_file(copy, "Nestor did not write it", command)

    shutil.copy(stored, copy)
    replace_attribute(copy, "/", "format_version", 99.0)
    refuses_file(copy, "upgrade Nestor", command)


def test_any_changed_byte_is_noticed_but_an_edit_by_hdf5_is_taken():
    nestor("train lever.yaml --set train.iterations=1 --set evaluate.episodes=2 -o policy.h5")
    stop_early("fit bend.yaml -o whole.h5")
    for whole, copy, command in [
        ("policy.h5", "copy.h5", "plot copy.h5"),
        ("whole.h5.checkpoint", "out.h5.checkpoint", "fit bend.yaml -o out.h5"),
    ]:
        for percent in 0, 1, 30, 60, 99:
            content = bytearray(Path(whole).read_bytes())
            content[len(content) * percent // 100] ^= 0x5A
            Path(copy).write_bytes(content)
            refuses_file(copy, "bytes have changed", command)
    refuses("bytes have changed", "fit bend.yaml -o out.h5", ranks=2)

    nestor("fit bend.yaml -o out.h5 --force", status=WRITTEN)
    replace_attribute("out.h5", "/", "converged", 1.0)
    assert "its argument" in picture_of("out.h5")


@pytest.mark.parametrize("stored", READERS)
def test_each_reader_refuses_each_fault_in_some_dataset(stored):
    names = DATASETS[stored]
    for turn, fault in enumerate(FAULTS):
        refuses_misshapen(stored, names[turn % len(names)], fault)


@pytest.mark.slow
@pytest.mark.parametrize("stored", READERS)
def test_each_reader_refuses_each_fault_in_every_dataset(stored):
    for name in DATASETS[stored]:
        for fault in FAULTS:
            refuses_misshapen(stored, name, fault)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("horizon", 1e7),
        ("horizon", 2.5),
        ("horizon", [0.0, 0.0, 0.0]),
        ("kind", 1.0),
        ("kind", "other"),
        ("recurrent_layers", 5.0),
        ("recurrent_width_0", 1024.0),
        ("interval_action", 9.0),
        ("blind_start", "yes"),
    ],
)
def test_attributes_are_not_believed(name, value):
    replace_attribute("decay.policy.h5", "/policy", name, value)
    refuses_file("decay.policy.h5", "damaged", "export decay.policy.h5")


def test_a_file_that_is_rewritten_with_its_own_values_is_taken():
    """So the others are refused for their faults, and not because h5py wrote them."""
    with h5py.File("decay.policy.h5", "r+") as file:
        weights = file["/policy/weights"][()]
        del file["/policy/weights"]
        file["/policy/weights"] = weights.astype(float)
    for name in "horizon", "kind":
        value = attribute("decay.policy.h5", "/policy", name)
        replace_attribute("decay.policy.h5", "/policy", name, value)
    actions = nestor("act decay.policy.h5", stdin=Path("decay.seen.csv").read_text()).stdout
    assert len(actions.splitlines()) == 3


def test_weights_must_be_numbers():
    refuses_misshapen("decay.policy.h5", "/policy/weights", "nan")


def test_force_keeps_nothing_of_a_checkpoint_that_it_rejects():
    """The reference paths in this checkpoint are whole, and would steer the first sweep."""
    misshape("lever.checkpoint.h5", "forced.h5.checkpoint", "/policy/adam_mean", "nan")
    assert summary("train lever.yaml -o forced.h5 --force")["resumed_from"] == 0
    nestor("train lever.yaml -o fresh.h5")
    assert_same_result("forced.h5", "fresh.h5")


def test_force_rejects_a_checkpoint_whose_timing_is_damaged():
    shutil.copy("bend.fit-checkpoint.h5", "out.h5.checkpoint")
    replace_attribute("out.h5.checkpoint", "/timing", "evaluate_seconds", np.nan)
    refuses_file("out.h5.checkpoint", "damaged", "fit bend.yaml -o out.h5")
    assert "resuming" not in nestor("fit bend.yaml -o out.h5 --force", status=WRITTEN).stderr


def test_a_solution_must_fit_its_grid():
    misshape("rod.solve.h5", "copy.h5", "/solution/x", "longer")
    refuses_file("copy.h5", "damaged", "plot copy.h5")


@pytest.fixture
def planted_source(stored_files):
    """Each file's stored model would leave the file `was_run` if it were loaded."""
    source = """#include <stdio.h>
        __attribute__((constructor)) static void mark(void) { fopen("was_run", "w"); }"""
    write("planted.c", source)
    for stored in READERS:
        replace_text(stored, "/model_source", source)
    replace_text("decay.policy.h5", "/settings", "model: planted.c")


def test_commands_that_need_a_model_take_the_run_files(planted_source):
    nestor(
        "evaluate decay.yaml --policy decay.policy.h5"
        " --set 'evaluate={episodes: 2, contrasts: 0, samples: 16, baselines: []}'"
    )
    assert len(dataset("decay.evaluate.h5", "/policy/actions")) == 2
    shutil.copy("lever.checkpoint.h5", "lever.train.h5.checkpoint")
    assert summary("train lever.yaml")["resumed_from"] > 0
    nestor("simulate bend.yaml --set priors_from=bend.fit.h5 --set priors={} --set time.horizon=1")
    assert np.isfinite(table("bend.simulate.csv")["process_sd"]).all()
    shutil.copy("bend.fit-checkpoint.h5", "out.h5.checkpoint")
    assert "resuming" in nestor("fit bend.yaml -o out.h5", status=WRITTEN).stderr
    assert not Path("was_run").exists()


def test_act_export_and_plot_compile_nothing(planted_source, folder, monkeypatch):
    write("marking-cc", "#!/bin/sh\ntouch was_compiled\nexit 1\n")
    Path("marking-cc").chmod(0o755)
    monkeypatch.setenv("NESTOR_CC", str(folder / "marking-cc"))
    monkeypatch.setenv("NESTOR_CACHE", str(folder / "cache"))

    actions = nestor("act decay.policy.h5", stdin=Path("decay.seen.csv").read_text()).stdout
    assert len(actions.splitlines()) == 3
    nestor("export decay.policy.h5 -o policy.c")
    assert "was_run" not in Path("policy.c").read_text() + Path("policy.h").read_text()
    for stored in "decay.policy.h5", "decay.evaluation.h5", "bend.fit.h5":
        assert "</svg>" in picture_of(stored)
    assert not any(Path(name).exists() for name in ("was_compiled", "cache", "was_run"))
