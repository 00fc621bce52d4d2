"""`check` names the line that stops a model from vectorising."""

import pytest

from harness import nestor, summary, write

MODEL = """\
#include <nestor/model.h>
#include <stdio.h>
PARAMS(gain);
{declarations}
OBSERVATION(seen);
static const double table[4] = {{1, 2, 4, 8}};
static double smooth(double v) {{
    for (int i = 0; i < 3; i++)
        v = 0.5 * v + 0.01 * table[i];
    return v;
}}
{initial}
OBSERVE {{
    double v = tanh({hidden});
    {statement}
    sample(y->seen, normal(pow(2, smooth(v)), 1));
}}
"""
CAUSES = {
    "v = lgamma(2 + v);": "the call of lgamma",
    "while (v < 3) v += 0.7;": "the loop",
    "for (int i = 0; i < 50; i++) v = sin(v + i);": "the loop",
    'if (v > 2) printf("%g", v);': "the call of printf",
}


def write_model(statement, *, hidden):
    text = MODEL.format(
        statement=statement,
        declarations="STATE(level);" if hidden else "ACTION(push);",
        initial="INITIAL { sample(x->level, normal(p->gain, 1)); }" if hidden else "",
        hidden="x->level" if hidden else "p->gain * u->push",
    )
    write("slow.c", text)
    write("slow.csv", "t,seen\n1,0.5\n2,1.5\n")
    rest = "data: slow.csv" if hidden else "actions: {push: [0, 1]}\ntime: {horizon: 2}"
    write("slow.yaml", f"model: slow.c\npriors: {{gain: 'normal(0, 1)'}}\n{rest}\n")


@pytest.mark.parametrize(
    ("statement", "hidden"),
    [
        pytest.param(statement, index % 2 == 1, marks=[pytest.mark.slow] if index else [])
        for index, statement in enumerate(CAUSES)
    ],
)
def test_the_line_to_blame_is_named(statement, hidden):
    write_model(statement, hidden=hidden)
    result = summary("check slow.yaml")
    assert result["vectorised"] is False
    assert result["vectorised_reason"] == f"slow.c:15: {CAUSES[statement]}"
    assert f"slow.c:15: {CAUSES[statement]}" in nestor("check slow.yaml").stdout


def test_a_model_that_vectorises_has_no_line_to_blame():
    write_model("", hidden=False)
    result = summary("check slow.yaml")
    assert result["vectorised"] is True
    assert "vectorised_reason" not in result
