"""Several ranks on a disk that is full or read-only lose nothing, and never hang."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from harness import fails, nestor, refuses, stop_early

ENDLESS = (
    "train pendulum.yaml --threads 1 --set time.horizon=10 --set train.trajectories=24"
    " --set train.iterations=1e7 --set evaluate.episodes=8"
)


@pytest.fixture
def disk(folder):
    """A file system of one megabyte."""
    path = folder / "disk"
    path.mkdir()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", path]) != 0:
        pytest.skip("this user may not mount a file system")
    yield path
    subprocess.check_call(["umount", "--lazy", path])


def fill(disk, *, room):
    filler = Path(disk, "filler")
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        filler.write_bytes(bytes(2**21))
    os.truncate(filler, filler.stat().st_size - room)


@pytest.mark.slow
def test_a_full_disk_keeps_the_result_that_was_there(disk):
    run = (
        "evaluate line.yaml --set time.horizon=1 -o disk/result.h5 --force"
        " --set 'evaluate={baselines: random, episodes: 3000, contrasts: 16, samples: 16}'"
    )
    nestor(run, ranks=2)
    for room in 0, 20_000, 120_000, 300_000:
        fill(disk, room=room)
        fails("disk/result.h5: .*No space left", run, ranks=2)


def test_a_full_disk_keeps_the_checkpoint_that_was_there(disk):
    stop_early(f"{ENDLESS} -o disk/out.h5")
    fill(disk, room=0)
    fails("out.h5.checkpoint: .*No space left", f"{ENDLESS} -o disk/out.h5", ranks=2)


def test_a_missing_folder_is_refused_before_any_work():
    refuses("missing/out.h5: cannot write here", f"{ENDLESS} -o missing/out.h5", ranks=2)


def test_a_read_only_disk_is_refused_before_any_work(disk):
    subprocess.check_call(["mount", "-o", "remount,ro", disk])
    refuses("disk/out.h5: cannot write here: Read-only", f"{ENDLESS} -o disk/out.h5", ranks=2)
