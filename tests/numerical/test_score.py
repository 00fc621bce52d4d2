"""`score` where a path's density jumps with the parameters, against filters on a grid."""

import numpy as np
import pytest
from scipy import stats

from harness import assert_estimate, assert_same_result, nestor, refuses, stop_early, summary, write
from harness.reference import grid_filter

# An autoregression that changes sign above a threshold, seen through noise that may have edges.
SWITCH = """
    #include <nestor/model.h>
    PARAMS(threshold, gain, edge);
    STATE(a);
    OBSERVATION(v);
    INITIAL { sample(x->a, normal(0, 1)); }
    TRANSITION { sample(next->a, normal((x->a > p->threshold ? -1 : 1) * p->gain * x->a, 1)); }
    OBSERVE {
        if (p->edge > 0)
            sample(y->v, uniform(x->a - p->edge, x->a + p->edge));
        else
            sample(y->v, normal(x->a, 0.5));
    }
"""

# Every threshold and edge that is tried lies midway between two nodes.
SPACING = 0.02
NODES = np.arange(-7, 7, SPACING) + SPACING / 2


def switch(unknown, **values):
    """Writes switch.yaml, and returns the exact score and information."""
    values = {"threshold": 0.8, "gain": 0.7, "edge": 0} | values
    random = np.random.default_rng(2)
    state, data = random.normal(), []
    for _ in range(30):
        data.append(SPACING * round((state + random.uniform(-0.9, 0.9)) / SPACING))
        state = (-0.7 if state > values["threshold"] else 0.7) * state + random.normal()
    write("switch.c", SWITCH)
    write("switch.csv", "time,v\n" + "".join(f"{t},{v:.2f}\n" for t, v in enumerate(data)))
    write(
        "switch.yaml",
        f"model: switch.c\ndata: switch.csv\nparameters: {values}\n"
        f"priors: {{{unknown}: 'normal(0, 1)'}}\n",
    )

    def log_likelihood(threshold, gain, edge):
        noise = stats.uniform(-edge, 2 * edge) if edge > 0 else stats.norm(0, 0.5)
        return grid_filter(
            data,
            NODES,
            stats.norm.pdf,
            lambda x, to: stats.norm.pdf(to, np.where(x > threshold, -gain, gain) * x),
            lambda x, y: noise.pdf(y - x),
        ).log_likelihood

    low, centre, high = (
        log_likelihood(**values | {unknown: values[unknown] + SPACING * i}) for i in (-1, 0, 1)
    )
    return (high - low) / (2 * SPACING), (2 * centre - low - high) / SPACING**2


def assert_derivatives(result, exact):
    score, information = exact
    scale = np.sqrt(abs(information))
    assert_estimate(result["score"], result["score_stderr"], score, max_stderr=0.05 * scale)
    stderr = result["information_stderr"]
    assert_estimate(result["information"], stderr, information, max_stderr=0.16 * scale**2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unknown", "values"),
    [("threshold", {}), ("edge", {"edge": 1, "threshold": 50})],
)
def test_finite_differences_take_over_where_a_density_jumps(unknown, values):
    exact = switch(unknown, **values)
    refuses("fisher needs .* to be continuous", "score switch.yaml --set score.method=fisher")
    result = summary("score switch.yaml")
    assert result["method"] == "finite_differences"
    assert_derivatives(result, exact)


@pytest.mark.slow
def test_a_jump_that_no_unknown_moves_leaves_fishers_identity_right():
    exact = switch("gain")
    result = summary("score switch.yaml")
    assert result["method"] == "fisher"
    assert_derivatives(result, exact)


@pytest.mark.slow
def test_the_change_of_method_has_the_same_bits_on_any_ranks_and_after_a_stop():
    switch("threshold")
    nestor("score switch.yaml --threads 1 -o whole.h5")
    for _ in range(4):
        stop_early("score switch.yaml -o parts.h5")
    nestor("score switch.yaml -o parts.h5", ranks=3)
    assert_same_result("whole.h5", "parts.h5")


@pytest.mark.slow
def test_filters_that_have_collapsed_give_no_score():
    write(
        "weights.c",
        """
        #include <nestor/model.h>
        PARAMS(noise);
        STATE(weight[8]);
        OBSERVATION(v);
        INITIAL { for (int i = 0; i < 8; i++) sample(x->weight[i], normal(0, 1)); }
        TRANSITION { }
        OBSERVE { sample(y->v, student_t(30, x->weight[(int)t % 8], p->noise)); }
        """,
    )
    random = np.random.default_rng(1)
    data = np.resize(random.normal(size=8), 80) + random.normal(0, 0.1, 80)
    write("weights.csv", "time,v\n" + "".join(f"{t},{v:.3f}\n" for t, v in enumerate(data)))
    write("weights.yaml", "{model: weights.c, data: weights.csv, parameters: {noise: 0.1}}")
    assert (
        "collapsed" in summary("score weights.yaml --set score.particles=1024", status=3)["doubt"]
    )
