"""The method `fisher` against closed forms, and fixed designs against known optima."""

import re

import numpy as np
import pytest

from harness import NETWORK, assert_close, assert_same_result, nestor, refuses, summary, write

FISHER = "--set train.method=fisher --set train.iterations=1 --set evaluate.episodes=32"
STATIC = "--set train.policy.kind=static --set train.iterations=250 --set train.trajectories=32"

# Each is parametrised so that its information about v is the same everywhere.
FAMILIES = {
    "normal(v, 0.5)": 4,
    "normal(3, exp(v))": 2,
    "lognormal(0, exp(2 * v))": 8,
    "student_t(5, v, 2)": 6 / 8 / 4,
    "student_t(5, 0, exp(v))": 10 / 8,
    "exponential(exp(v))": 1,
    "poisson(pow(20 + v, 2))": 4,
    "negative_binomial(3 * pow(sinh(2 + 0.1 * v), 2), 3)": 12 * 0.01,
    "bernoulli(pow(sin(0.8 + 0.1 * v), 2))": 4 * 0.01,
    "binomial(7, pow(sin(0.8 + 0.1 * v), 2))": 28 * 0.01,
    "gamma(2, 1)": 0,
}


def write_run(body, priors, horizon, actions="knob: [1, 1]"):
    write("m.c", f"#include <nestor/model.h>\nACTION(knob);\n{body}\n")
    write(
        "m.yaml",
        f"model: m.c\npriors: {{{priors}}}\nactions: {{{actions}}}\ntime: {{horizon: {horizon}}}",
    )


def test_each_family_has_its_fisher_information():
    count = len(FAMILIES)
    samples = (
        f"{{ double v = p->w[{i}]; (void)v; sample(y->seen[{i}], {family}); }}"
        for i, family in enumerate(FAMILIES)
    )
    body = f"PARAMS(w[{count}]);\nOBSERVATION(seen[{count}]);\nOBSERVE {{ {' '.join(samples)} }}"
    write_run(body, "w: 'normal(0, 0.7)'", 3)
    exact = 0.5 * np.log1p(3 * 0.7**2 * np.array(list(FAMILIES.values()))).sum()
    assert_close(summary(f"train m.yaml {FISHER}", NETWORK)["reward"], exact, 1e-4)


RAMP = """
PARAMS(start, speed);
STATE(level);
OBSERVATION(gauge);
INITIAL { x->level = p->start; }
TRANSITION { next->level = x->level + p->speed * u->knob; }
OBSERVE { sample(y->gauge, normal(x->level, 0.001)); }
"""
RAMP_PRIORS = "start: 'normal(1, 2)', speed: 'normal(0, 3)'"


@pytest.mark.parametrize("targets", ["all", "speed"])
def test_a_hidden_state_without_noise_carries_its_derivatives(targets):
    write_run(RAMP, RAMP_PRIORS, 5)
    rows = np.column_stack([np.full(5, 2), 3 * np.arange(1, 6)]) / 0.001
    precision = np.eye(2) + rows.T @ rows
    exact = 0.5 * np.log(np.linalg.det(precision) / (precision[0, 0] if targets == "speed" else 1))
    run = f"train m.yaml {FISHER} --set train.targets={targets} --set time.observe_start=false"
    result = summary(run, NETWORK)
    assert_close(result["reward"], exact, 1e-4)


def test_differential_equations_have_the_information_of_their_solution():
    rewards = []
    for dynamics in (
        "RATE { rate->level = -p->decay * u->knob * x->level; }",
        "TRANSITION { next->level = x->level * exp(-p->decay * u->knob * dt); }",
    ):
        body = RAMP.replace("speed", "decay").replace("0.001", "0.05")
        body = re.sub("TRANSITION.*", dynamics, body)
        write_run(body, "start: 'normal(5, 1)', decay: 'lognormal(-1, 1)'", 4)
        rewards.append(summary(f"train m.yaml {FISHER} --force", NETWORK)["reward"])
    assert rewards[1] > 3
    assert_close(rewards[0], rewards[1], 1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("next->level = x->level +", "next->level = draw(normal(x->level, 1)) +", "no noise"),
        ("normal(x->level, 0.001)", "laplace(x->level, 1)", "^m.c:9: .*does not know .* 'gauge'"),
        ("normal(0, 3)", "poisson(3)", "unknowns that are continuous"),
    ],
)
def test_what_has_no_fisher_information_is_refused_and_still_gets_a_fixed_design(old, new, message):
    write_run(RAMP.replace(old, new), RAMP_PRIORS.replace(old, new), 2, "knob: [0, 1]")
    refuses(message, f"train m.yaml {FISHER}", NETWORK)
    brief = "--set train.iterations=3 --set evaluate.episodes=32"
    assert len(summary(f"train m.yaml {STATIC} {brief}")["design"]["knob"]) == 2


CUBIC = """
PARAMS(c[4]);
OBSERVATION(height);
OBSERVE {
    double z = u->knob;
    sample(y->height, normal(p->c[0] + z * (p->c[1] + z * (p->c[2] + z * p->c[3])), 0.01));
}
"""


# The D-optimal points of a cubic are the ends, and the roots of the derivative of its Legendre
# polynomial.
def test_a_cubic_gets_its_d_optimal_design_on_any_ranks():
    write_run(CUBIC, "c: 'normal(0, 1)'", 8, "knob: [-1, 1]")
    run = f"train m.yaml {STATIC} --set evaluate.episodes=64"
    design = summary(run, "-o", "1.h5")["design"]["knob"]
    assert_close(sorted(design), np.repeat([-1, -(5**-0.5), 5**-0.5, 1], 2), 0.03)
    nestor(f"{run} -o 2.h5", ranks=2)
    assert_same_result("1.h5", "2.h5")


def test_a_design_that_only_the_fisher_information_likes_is_not_taken():
    """At knob = 1 that is huge, but the outcome is aliased, and worth 0.2 nats against 2.3."""
    write_run(
        "PARAMS(f);\nOBSERVATION(seen);\n"
        "OBSERVE { sample(y->seen, normal(u->knob ? sin(1e4 * p->f) : 10 * p->f, 1)); }",
        "f: 'normal(0, 1)'",
        1,
        "knob: {values: [0, 1]}",
    )
    assert summary(f"train m.yaml {STATIC} --set evaluate.episodes=64")["design"]["knob"] == [0]
