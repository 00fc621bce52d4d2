"""Arithmetic in place of a run file's numbers."""

import numpy as np
import pytest

from harness import dataset, nestor, refuses, write


def test_arithmetic_gives_the_result_of_its_values():
    write(
        "m.c",
        "#include <nestor/model.h>\nPARAMS(a, b, c);\nOBSERVATION(v);\n"
        "OBSERVE { sample(y->v, normal(p->a + p->c * t, p->b)); }",
    )
    write("m.csv", "v\n3.1\n3.9\n4.4\n")
    run = (
        "model: m.c\ndata: m.csv\nparameters: {{c: {}}}\n"
        "priors:\n  a: uniform({}, 9)\n  b: lognormal({}, {})\n"
        "time: {{interval: {}}}\nfit: {{particles: {}}}\n"
    )
    write("sums.yaml", run.format("sqrt(2)/4", "-pi", "log(1/2)", "(1 + 2)/4", "pi/4", "2^10"))
    write("values.yaml", run.format(2**0.5 / 4, -np.pi, np.log(0.5), 0.75, np.pi / 4, 1024))
    for name in ("sums", "values"):
        nestor(f"fit {name}.yaml -o {name}.h5")
    assert np.array_equal(dataset("sums.h5", "posterior/b"), dataset("values.h5", "posterior/b"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("parameters.log_noise_variance=log(-1)", r"needs a finite number .* not 'log\(-1\)'$"),
        ("parameters.log_noise_variance=2020-01-05", "needs a finite number"),
        ("parameters.log_noise_variance=normal(9, 1)", "a distribution goes under `priors`"),
        ("priors.log_noise_variance=normal(ln(9), 1)", r"'ln\(9\)' is not a number"),
        ("priors={log_noise_variance: normal(log(9), 1)}", "quote"),
        ("filter.particles=1000/3", "must be a whole number"),
    ],
)
def test_what_is_not_arithmetic_is_refused(setting, message):
    refuses(message, "filter nile.yaml --set", setting)
