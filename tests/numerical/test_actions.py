"""Discrete actions, the end of an episode, and discounting."""

import itertools
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from harness import (
    NETWORK,
    ROOT,
    assert_close,
    assert_estimate,
    dataset,
    edit,
    nestor,
    refuses,
    summary,
    table,
    write,
)
from harness.policies import assert_mean
from harness.stand_in import ONE_GPU

TIGER_VALUE = 20.3908  # by dynamic programming


def order_tiger(order):
    edit("tiger.c", "LISTEN, LEFT, RIGHT", ", ".join(order).upper())
    edit("tiger.yaml", "listen, left, right", ", ".join(order))


@pytest.mark.parametrize(
    "order",
    [
        pytest.param(order, id="-".join(order), marks=[pytest.mark.slow] * (index != 3))
        for index, order in enumerate(itertools.permutations(["listen", "left", "right"]))
    ],
)
def test_tiger_reaches_its_value_in_any_order_of_the_choices(order):
    order_tiger(order)
    policy = summary("train tiger.yaml --set evaluate.episodes=200000", NETWORK)["policy"]
    assert_estimate(policy["mean"], policy["stderr"], TIGER_VALUE, max_stderr=0.1)
    for heard, door in ("1", "left"), ("0", "right"):
        clean = nestor("act tiger.train.h5", stdin="\n" + f"{heard}\n" * 4).stdout
        assert clean.replace("listen", "").split()[0] == door
    done = nestor("act tiger.train.h5", stdin="\n0\n7\n0\n0.5\n0\n0\n", status=2)
    assert done.stdout == clean
    assert (
        "stdin:3: the model cannot give heard_right = 7, but only whole numbers from 0 to 1"
        in done.stderr
    )
    assert "stdin:5: the model cannot give heard_right = 0.5" in done.stderr


def write_mixed():
    """Each action has a best value, and that of `tool` follows the sign of the state."""
    write(
        "mixed.c",
        """
        #include <nestor/model.h>
        STATE(sign, gain);
        ACTION(tool, level, count, dose, grade);
        static double square(double x) { return x * x; }
        INITIAL { x->sign = draw(bernoulli(0.5)); }
        TRANSITION {
            next->gain = (u->tool == (x->sign > 0 ? 0 : 2)) + (u->dose == 7)
                         - square(u->level - 0.3)
                         - 0.2 * fabs(u->count - 4) - 0.05 * fabs(u->grade - 25);
            next->sign = draw(bernoulli(0.5));
        }
        REWARD { return x->gain; }
        """,
    )
    write(
        "mixed.yaml",
        f"""
        model: mixed.c
        actions:
          tool: {{choices: [saw, no tool, drill]}}
          level: [-1, 1]
          count: {{range: [1, 6], integer: true}}
          dose: {{values: [10, -1, 7, 0.5]}}
          grade: {{values: {[i * i for i in range(17)]}}}
        time: {{horizon: 3}}
        train: {{iterations: 1000}}
        """,
    )


def simulated_rows(path):
    header, *rows = (line.split(",") for line in Path(path).read_text().splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_all_kinds_of_action_are_learnt_together_and_deployed():
    write_mixed()
    assert summary("train mixed.yaml -o policy.h5", NETWORK)["policy"]["mean"] > 5.97
    lines = "1,0\n0,2\n1,2\n"
    actions = [line.split(",") for line in nestor("act policy.h5", stdin=lines).stdout.splitlines()]
    assert [[row[0], *row[2:]] for row in actions] == [
        [tool, "4", "7", "25"] for tool in ("saw", "drill", "saw")
    ]

    nestor("export policy.h5 -o policy.c")
    assert "The choices of tool, from 0, are saw, no_tool, drill" in Path("policy.h").read_text()
    driver = ROOT / "tests/programs/drive_export.c"
    subprocess.check_call(["gcc", "-I.", driver, "policy.c", "-lm", "-o", "exported"])
    exported = subprocess.check_output("./exported", input=lines, text=True)
    expected = [[2 * (row[0] == "drill"), *map(float, row[1:])] for row in actions]
    assert_close(np.loadtxt(exported.splitlines(), delimiter=","), expected, 1e-5)

    nestor("evaluate mixed.yaml --policy policy.h5 --set evaluate.baselines=[] -o scores.h5")
    nestor("plot scores.h5 -o scores.svg")
    assert "no tool" in Path("scores.svg").read_text()
    edit("mixed.yaml", "saw, no tool", "no tool, saw")
    refuses(
        "trained with 'tool' one of saw, no tool, drill", "simulate mixed.yaml --policy policy.h5"
    )


def test_random_actions_are_uniform_over_their_options():
    write_mixed()
    nestor("simulate mixed.yaml --set simulate.episodes=1000")
    rows = [row for row in simulated_rows("mixed.simulate.csv") if row["tool"]]
    for name, options in {
        "tool": ["saw", "no tool", "drill"],
        "count": range(1, 7),
        "dose": [-1, 0.5, 7, 10],
        "grade": np.arange(17) ** 2,
    }.items():
        counts = [sum(row[name] == str(option) for row in rows) for option in options]
        assert sum(counts) == 3000
        assert stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize(
    "setting",
    [
        "train.conditional=true",
        "train.paths=backward",
        "islands.interaction=forest",
    ],
)
def test_choices_are_learnt_by_the_other_kinds_of_sweep(setting):
    write_mixed()
    assert summary(f"train mixed.yaml --set {setting}", NETWORK)["policy"]["mean"] > 5


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{choices: [a, b, A]}", "lists the choice 'A' twice"),
        ("{choices: [1, 2, 5]}", "write `values` in place of `choices`"),
        ("{choices: [a, NA]}", "must be a name"),
        ("{choices: [a, 'b,c']}", "must be a name"),
        ("{choices: []}", "must be a list of 1 to 4096"),
        ("{choices: [a], range: [0, 1]}", "takes no other key"),
        ("{values: [1, 2, 1]}", "lists the value 1 twice"),
        ("{range: [0.5, 3], integer: true}", "must be whole numbers"),
    ],
)
def test_a_bad_list_of_options_is_refused(entry, message):
    edit("tiger.yaml", "{choices: [listen, left, right]}", entry)
    refuses(f"^tiger.yaml:4: .*{message}", "simulate tiger.yaml")


def test_data_name_their_choices():
    write("tiger.csv", "t,choice,heard_right\n0,listen,\n1,Listen,1\n2,left,1\n3,,0\n")
    run = "filter tiger.yaml --set data=tiger.csv"
    result = summary(run)
    exact = np.log(0.5 * (0.85**2 + 0.15**2) * 0.5)
    assert_estimate(result["log_likelihood"], result["stderr"], exact, max_stderr=0.01)
    edit("tiger.csv", "left", "lefy")
    refuses(
        "^tiger.csv:4: 'lefy' is not a choice of choice; write one of listen, left, right",
        f"{run} --force",
    )


def write_fuse(hidden):
    """Each step earns 1, and is the last with a probability of a quarter."""
    observe = "OBSERVATION(glow); OBSERVE { sample(y->glow, normal(x->blown, 1)); }"
    write(
        "fuse.c",
        f"""
        #include <nestor/model.h>
        STATE(blown);
        ACTION(load);
        TRANSITION {{ sample(next->blown, bernoulli(0.25)); }}
        REWARD {{ return 1; }}
        DONE {{ return x->blown > 0; }}
        {observe * hidden}
        """,
    )
    write(
        "fuse.yaml", "{model: fuse.c, actions: {load: [0, 1]}, time: {horizon: 9, discount: 0.8}}"
    )
    return np.sum((0.75 * 0.8) ** np.arange(9))


@pytest.mark.parametrize("hidden", [False, True])
def test_the_return_is_discounted_and_stops_at_the_end(hidden):
    exact = write_fuse(hidden)
    policy = summary("train fuse.yaml --set train.iterations=1")["policy"]
    assert_estimate(policy["mean"], policy["stderr"], exact, max_stderr=0.03)

    nestor("simulate fuse.yaml --set simulate.episodes=50")
    rows = table("fuse.simulate.csv")
    is_last = np.append(np.diff(rows["episode"]) > 0, True)
    assert np.array_equal(is_last, (rows["blown"] > 0) | (rows["time"] == 9))
    assert np.array_equal(is_last, np.isnan(rows["load"]))


def test_training_sees_the_true_return_of_a_hidden_ending():
    exact = write_fuse(hidden=True)
    run = "train fuse.yaml --set 'train={iterations: 1, trajectories: 8192, common_noise: false}'"
    nestor(run)
    assert_close(dataset("fuse.train.h5", "training/reward"), [exact], 4 * 1.2 / np.sqrt(8192))

    # An untrained policy changes its choice two times in three, and any change costs the same.
    edit("fuse.yaml", "[0, 1]", "{choices: [a, b, c]}")
    nestor(f"{run} --force --set train.slew_penalty=1 --set train.policy.kind=static")
    penalised = exact - 2 / 3 * (exact - 1)
    assert_close(dataset("fuse.train.h5", "training/reward"), [penalised], 4 / np.sqrt(8192))


def test_the_end_of_an_experiment_is_part_of_its_outcome():
    """The load rises until the beam breaks, which tells in which range its strength lies."""
    write(
        "beam.c",
        """
        #include <nestor/model.h>
        PARAMS(strength);
        ACTION(tap);
        OBSERVATION(sound);
        OBSERVE { sample(y->sound, normal(u->tap, 1)); }
        DONE { return t > p->strength; }
        """,
    )
    write(
        "beam.yaml",
        "{model: beam.c, priors: {strength: 'uniform(0, 4)'},"
        " actions: {tap: [0, 1]}, time: {horizon: 2}}",
    )
    policy = summary("train beam.yaml --set train.iterations=2")["policy"]
    assert_estimate(
        policy["mean"], policy["stderr"], special.entr([0.25, 0.25, 0.5]).sum(), max_stderr=0.02
    )
    nestor("evaluate beam.yaml --policy beam.train.h5 --set evaluate.episodes=64 -o scores.h5")
    nestor("plot scores.h5 -o scores.svg")
    refuses("time.discount applies to REWARD", "simulate beam.yaml --set time.discount=0.9")


@pytest.mark.slow
def test_the_mountain_car_reaches_its_flag():
    assert summary("train mountain-car.yaml", NETWORK)["policy"]["mean"] > 94


@pytest.mark.slow
def test_a_gpu_agrees_on_discrete_actions_and_endings():
    write_fuse(hidden=True)
    edit("fuse.yaml", "[0, 1]", "{choices: [a, b, c]}")
    edit("fuse.c", "return 1;", "return u->load;")
    report = nestor(
        "doctor fuse.yaml --set time.horizon=3", env=ONE_GPU | {"CUDA_VISIBLE_DEVICES": 0}
    ).stdout
    assert re.search(r"^fuse .* yes$", report, re.MULTILINE)


def write_proof_test():
    write(
        "proof.c",
        """
        #include <nestor/model.h>
        PARAMS(strength, gain);
        ACTION(load);
        OBSERVATION(strain);
        OBSERVE { sample(y->strain, normal(0.4 * p->gain * u->load, 1)); }
        DONE { return u->load > p->strength; }
        """,
    )
    write(
        "proof.yaml",
        """
        model: proof.c
        priors: {strength: 'uniform(0, 1)', gain: 'normal(0, 1)'}
        actions: {load: [0, 1]}
        time: {horizon: 1}
        train: {iterations: 100}
        evaluate: {episodes: 512}
        """,
    )


def test_a_design_seeks_what_an_ending_tells():
    write_proof_test()
    loads = np.linspace(0.01, 0.99, 99)
    best = np.max(stats.bernoulli.entropy(loads) + np.log1p((0.4 * loads) ** 2) / 2)
    assert_mean(summary("train proof.yaml", NETWORK)["policy"], best, max_stderr=0.02, slack=0.01)
    refuses("only the realised", "train proof.yaml --force --set train.stage_reward=gaussian")
    edit("proof.yaml", "uniform(0, 1)", "normal(0, 1)")
    refuses("exact cannot learn", "train proof.yaml --force --set train.method=exact")


def test_a_dose_with_a_blank_choice_is_refused():
    write(
        "route.c",
        """
        #include <nestor/model.h>
        STATE(blood);
        ACTION(dose, route);
        OBSERVATION(level);
        IMPULSE { next->blood += u->dose * (u->route == 1 ? 1 : 0.5); }
        OBSERVE { sample(y->level, normal(x->blood, 1)); }
        """,
    )
    write("route.csv", "t,dose,route,level\n0,10,vein,\n1,,,9\n2,10,,\n3,,,15\n")
    write(
        "route.yaml",
        "{model: route.c, data: route.csv, actions: {route: {choices: [mouth, vein]}}}",
    )
    refuses("^route.csv:4: the action route is missing", "filter route.yaml")


def test_act_refuses_a_category_or_a_censored_value_that_cannot_be():
    write(
        "alarm.c",
        """
        #include <nestor/model.h>
        STATE(health);
        ACTION(job);
        OBSERVATION(alarm, noise);
        static const double chance[2][3] = {{0.8, 0.1, 0.1}, {0.1, 0.3, 0.6}};
        INITIAL { sample(x->health, bernoulli(0.5)); }
        OBSERVE { sample(y->alarm, categorical(3, chance[(int)x->health])); }
        REWARD { return u->job == x->health; }
        """,
    )
    write(
        "alarm.yaml",
        """
        model: alarm.c
        actions: {job: {choices: [run, mend]}}
        time: {horizon: 2}
        train: {iterations: 1}
        """,
    )
    nestor("train alarm.yaml")
    refuses("whole numbers from 0 to 2", "act alarm.train.h5", stdin="3,\n")
    assert nestor("act alarm.train.h5", stdin="2,\n").stdout.strip() in {"run", "mend"}
    nestor("simulate alarm.yaml")
    nestor("plot alarm.simulate.csv -o jobs.svg")
    assert "mend" in Path("jobs.svg").read_text()
    edit(
        "alarm.c",
        "alarm, categorical(3, chance[(int)x->health])",
        "noise, censored(normal(x->health, 1), 0, 5)",
    )
    nestor("train alarm.yaml --force")
    refuses("values from 0 to 5", "act alarm.train.h5", stdin=",-3\n")


def test_a_filter_that_misses_an_ending_does_not_wreck_the_lower_bound():
    """The margin after one step is normal(strength - 0.5, 0.1), and only its sign is seen."""
    write(
        "crack.c",
        """
        #include <nestor/model.h>
        PARAMS(strength);
        STATE(margin);
        ACTION(idle);
        OBSERVATION(hum);
        TRANSITION { sample(next->margin, normal(p->strength - 0.5, 0.1)); }
        OBSERVE { sample(y->hum, normal(0, 1)); }
        DONE { return x->margin < 0; }
        """,
    )
    write(
        "crack.yaml",
        "{model: crack.c, priors: {strength: 'uniform(0, 1)'}, actions: {idle: [0, 1]},"
        " time: {horizon: 1}, evaluate: {particles: 16, baselines: [random], episodes: 4096}}",
    )
    chance = stats.norm.cdf(np.linspace(-5, 5, 2001))
    exact = np.log(2) - np.mean(special.entr(chance) + special.entr(1 - chance))
    figures = summary("evaluate crack.yaml")["baselines"]["random"]
    assert figures["stderr"] < 0.02
    assert exact - 0.1 < figures["mean"] < exact + 4 * figures["stderr"]
