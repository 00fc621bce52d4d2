"""Raising train.iterations continues a run."""

import shutil
from pathlib import Path

from harness import assert_close, dataset, nestor, refuses, summary
from harness.stored import use_stored


def test_a_finished_run_is_continued_and_its_result_is_kept():
    run = (
        "train pendulum.yaml --threads 1 -o out.h5 --set time.horizon=10 --set evaluate.episodes=8"
        " --set train.trajectories=24 --set train.tempering=40"
        " --set 'islands={size: 4, interaction: forest}'"
    )
    short, long = f"{run} --set train.iterations=20", f"{run} --set train.iterations=40"
    nestor(short)
    shutil.copy("out.h5", "first.h5")
    refuses("out.h5: this file exists", short)
    refuses("out.h5: this file exists", f"{long} --seed 2")

    result = summary(long, ranks=2)
    assert (result["resumed_from"], result["iterations"]) == (20, 40)
    assert Path("out.h5.after-20").read_bytes() == Path("first.h5").read_bytes()
    first = dataset("first.h5", "/training/reward")
    assert_close(dataset("out.h5", "/training/reward")[: len(first)], first)

    shutil.copy("first.h5", "out.h5")
    refuses("out.h5.after-20: .* move this file away", long)


def test_an_unfinished_run_may_be_lengthened_but_not_shortened():
    use_stored(1)
    shutil.copy("line.checkpoint.h5", "line.train.h5.checkpoint")
    refuses("train.iterations was 300 and is now 299", "train line.yaml --set train.iterations=299")
    refuses(
        "islands.resampling was systematic", "train line.yaml --set islands.resampling=residual"
    )
    result = summary("train line.yaml --set train.iterations=310")
    assert result["resumed_from"] > 0
    assert result["iterations"] == 310


def test_a_policy_without_the_trainers_state_is_not_continued():
    use_stored(1)
    longer = "train line.yaml -o line.policy.h5 --set train.iterations=310"
    refuses("line.policy.h5: this file exists", longer)
