"""Short control runs learn. The quality of full ones is measured in bench/."""

import numpy as np
import pytest
from scipy import stats

from harness import (
    NETWORK,
    TINY,
    assert_close,
    assert_estimate,
    assert_same_result,
    dataset,
    edit,
    fails,
    nestor,
    refuses,
    summary,
    table,
    write,
)
from harness.policies import assert_mean, baseline


# The references are simulations of the published tasks, with their standard errors as the slack.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "action", "idle", "random", "slack", "max_stderr"),
    [
        ("pendulum-pomdp", "effort", -485.50, -401.2, 0.6, 1.5),
        ("triangulation", "rudder", -3237.13, -5738, 24, 65),
        ("pendulum-mdp", "torque", -4797.0, -4218, 6, 12),
        ("cartpole-mdp", "force", -4640, -3715, 12, 20),
        ("double-pendulum-mdp", "torque", -14031, -10259, 24, 45),
    ],
)
def test_idle_and_random_controls_give_the_published_returns(
    name, action, idle, random, slack, max_stderr
):
    run = f"{name}.yaml --set evaluate.episodes=2048"
    assert_mean(baseline("random", run), random, max_stderr=max_stderr, slack=slack)
    figures = baseline("random", f"{run} --set 'actions.{action}=[0, 0]'")
    assert_mean(figures, idle, max_stderr=max_stderr, slack=slack)
    assert "lower" not in figures


# The state is normal at every step, so the mean of a quadratic reward follows from its moments.
def test_the_return_of_a_steady_push_is_exact():
    push, move = -0.5, np.array([[1, 0.1], [0, 1]])
    mean, covariance, exact = np.array([1, 0]), 0.1**2 * np.eye(2), 0
    for _ in range(10):
        mean = move @ mean + [0, 0.1 * push]
        covariance = move @ covariance @ move.T + np.diag([0.01**2, 0.001])
        exact -= ((mean**2 + np.diag(covariance)) @ [1, 0.1] + 0.001 * push**2) / 2
    figures = baseline(
        "random",
        f"lqg.yaml --set 'actions.push=[{push}, {push}]' --set time.horizon=10"
        " --set evaluate.episodes=20000",
    )
    assert_mean(figures, exact, max_stderr=0.012)


def test_lqg_comes_near_its_optimum_with_an_unbounded_action():
    result = summary(
        "train lqg.yaml --set train.iterations=300 --set train.trajectories=128"
        " --set train.particles=16",
        NETWORK,
    )
    assert result["method"] == "p3o"
    assert result["policy"]["stderr"] < 0.015
    assert -2.35 < result["policy"]["mean"] < -2.2045 + 4 * result["policy"]["stderr"]
    nestor("simulate lqg.yaml --policy lqg.train.h5")
    assert table("lqg.simulate.csv")["push"][0] < -7


# Each action tracks a target that moves with the time, so the best sequence is a penalised least
# squares fit. One particle makes plain episodes, and more make beliefs.
@pytest.mark.parametrize("particles", [1, 16])
def test_training_finds_the_exact_optimum_under_a_slew_penalty(particles):
    write(
        "lock.c",
        """
        #include <nestor/model.h>
        STATE(level);
        ACTION(gate, pump);
        OBSERVATION(gauge);
        TRANSITION { sample(next->level, normal(x->level + dt * cos(2 * t), 0.01 * sqrt(dt))); }
        OBSERVE { sample(y->gauge, normal(x->level, 1)); }
        REWARD { return -pow(u->gate - x->level, 2) - pow(u->pump - 2 * sin(t) - last, 2); }
        """,
    )
    write(
        "lock.yaml",
        """
        model: lock.c
        actions: {gate: [-2, 1], pump: [-3, 3]}
        time: {start: 1, step: 0.5, horizon: 5}
        train: {policy: {kind: static}, slew_penalty: 0.5, iterations: 500}
        """,
    )
    times = np.arange(2, 7)
    levels = np.cumsum(0.5 * np.cos(2 * np.arange(1, 6, 0.5)))[1::2]
    targets = np.column_stack([levels, 2 * np.sin(times) + (times == 6)])
    difference = np.diff(np.eye(5), axis=0)
    best = np.linalg.solve(np.eye(5) + 0.5 * difference.T @ difference, targets)

    policy = summary(f"train lock.yaml --set train.particles={particles}")["policy"]
    nestor("simulate lock.yaml --policy lock.train.h5")
    episode = table("lock.simulate.csv")
    actions = np.column_stack([episode["gate"], episode["pump"]])[:-1]
    assert_close(actions, best, 0.03)
    # The return that is reported leaves the penalty out.
    exact = -np.sum((actions - targets) ** 2) - 0.01**2 * np.sum(times - 1)
    assert_mean(policy, exact, max_stderr=0.0002)


# Single tries fail for about one draw in twenty here. A particle whose draw was not then completed
# would keep a counter of 0, and lower the mean reward of the beliefs.
def test_the_beliefs_of_a_count_model_vectorise_and_have_the_exact_mean():
    write(
        "nests.c",
        """
        #include <nestor/model.h>
        STATE(eggs, chicks);
        COUNTERS(eggs, chicks);
        ACTION(idle);
        OBSERVATION(seen);
        TRANSITION {
            double season = draw(gamma(1, 1));
            next->eggs = draw(poisson(9 * season));
            next->chicks = draw(binomial(next->eggs, 0.4));
        }
        OBSERVE { sample(y->seen, poisson(1 + 0.1 * x->chicks)); }
        REWARD { return x->chicks; }
        """,
    )
    write(
        "nests.yaml",
        """
        model: nests.c
        actions: {idle: [0, 1]}
        time: {horizon: 10}
        train: {objective: reward, iterations: 200, trajectories: 512, particles: 64,
                common_noise: false, tempering: 1e-6}
        """,
    )
    assert summary("check nests.yaml")["vectorised"] is True
    nestor("train nests.yaml", NETWORK)
    rewards = dataset("nests.train.h5", "/training/reward")
    stderr = rewards.std(ddof=1) / np.sqrt(len(rewards))
    assert_estimate(rewards.mean(), stderr, 10 * 9 * 0.4, max_stderr=0.1)


LEVER = (
    "lever.yaml --set train.iterations=300 --set train.trajectories=128 --set train.particles=1"
    " --set evaluate.episodes=512"
)


@pytest.mark.parametrize(
    "setting",
    [
        "policy.kind=feedforward",
        "policy={kind: attention, attention: {particles: 16}}",
        "particles=16",
        "conditional=true",
        "paths=backward",
    ],
)
def test_every_kind_of_policy_and_sweep_learns_dual_control(setting):
    assert -0.3 < summary(f"train {LEVER} --set 'train.{setting}'")["policy"]["mean"] < 0


# A fixed sequence cannot know which way to push, so at best it stays where it starts.
def test_no_fixed_sequence_does_dual_control():
    nestor(f"train {LEVER} --set train.iterations=1")
    result = summary(f"evaluate {LEVER} --policy lever.train.h5")
    assert_mean(result["baselines"]["static"], -4 - 5 * 0.05**2, max_stderr=0.04, slack=0.05)


# The policy's own filter has 16 particles, and the noise is far narrower than they are apart.
def test_an_observation_that_no_particle_explains_is_survived():
    narrow = "uniform(x->position - 1e-9, x->position + 1e-9)"
    edit("lqg.c", "normal(x->position, sqrt(0.001))", narrow)
    run = "lqg.yaml --set time.horizon=8 --set 'actions.push=[-20, 20]'"
    policy = "--set 'train.policy={kind: attention, attention: {particles: 16}}'"
    assert -50 < summary(f"train {run} {TINY} {policy}")["policy"]["mean"] < 0
    done = nestor(f"act lqg.train.h5 --run {run}", stdin="1\n1e300\n-1e300\nNA\n0\n")
    actions = [float(line) for line in done.stdout.splitlines()]
    assert len(actions) == 5
    assert_close(actions, 0, 20)


@pytest.mark.parametrize("options", ["", "--set train.conditional=true --set train.paths=backward"])
def test_control_gives_the_same_bits_on_any_ranks(options):
    run = f"train rover.yaml {TINY} --set islands.size=8 --set train.trajectories=40 {options}"
    nestor(f"{run} -o one.h5")
    nestor(f"{run} -o three.h5", ranks=3)
    assert_same_result("one.h5", "three.h5")


REFUSALS = {
    "pendulum.yaml --set train.objective=reward": "needs a REWARD block",
    "lever.yaml --set train={}": "say what to aim for",
    "lqg.yaml --set train.method=npf": "the objective reward takes p3o",
    "lever.yaml --set train.targets=reversed": "no use for targets",
    "pendulum-mdp.yaml --set train.policy.kind=attention": "nothing in this model is hidden",
    "lqg.yaml --set 'train.policy={kind: attention, attention: {heads: 3}}'": (
        "3 heads cannot share"
    ),
    "lqg.yaml --set train.conditional=true --set islands.interaction=forest": (
        "works within each island"
    ),
    "lqg.yaml --set train.paths=backward --set islands.resampling=systematic": (
        "only with multinomial"
    ),
    "lqg.yaml --set actions.push.typical=0": "typical size .* above 0",
    "lqg.yaml --set 'actions.push.range=[0, 1]'": "takes no range",
    "./rover.yaml --set train.policy.kind=attention": r"^./rover.c:\d+: .*noise",
}


@pytest.mark.parametrize("run", REFUSALS)
def test_choices_that_do_not_fit_are_refused(run):
    refuses(REFUSALS[run], f"train {run}")


# It lies in the prior's far tail, which trial episodes miss and a belief does not.
def test_a_bad_number_in_a_belief_names_its_line():
    edit("lqg.c", "x->velocity, 0.01)", "x->velocity, x->position > 1.42 ? -1 : 0.01)")
    fails(
        "^lqg.c:15: invalid arguments in normal",
        "train lqg.yaml --set time.horizon=1 --set time.observe_start=false"
        " --set 'train={particles: 65536, iterations: 1, trajectories: 16, common_noise: false}'",
    )


@pytest.mark.parametrize("ranks", [None, 2])
def test_the_returns_quantiles_are_its_order_statistics(ranks):
    write(
        "bet.c",
        """
        #include <nestor/model.h>
        STATE(purse);
        ACTION(stake);
        TRANSITION { sample(next->purse, normal(u->stake, 2)); }
        REWARD { return x->purse; }
        """,
    )
    write("bet.yaml", "{model: bet.c, actions: {stake: [0, 1]}, time: {horizon: 1}}")
    write("stakes.csv", "stake\n1\n")
    run = "evaluate bet.yaml --design stakes.csv --set evaluate.episodes=9999"
    policy = summary(run, "--set=evaluate.baselines=[]", ranks=ranks)["policy"]
    levels = np.array([5, 25, 50, 75, 95])
    found = [policy[f"return_q{level:02}"] for level in levels]
    returns = dataset("bet.evaluate.h5", "/policy/return")
    assert_close(found, np.percentile(returns, levels, method="inverted_cdf"))
    exact = stats.norm(1, 2).ppf(levels / 100)
    stderr = np.sqrt(levels * (100 - levels) / 9999) / 100 / stats.norm(1, 2).pdf(exact)
    assert_close(found, exact, 4 * stderr)
