"""What the real NVRTC makes of the kernels. These need a CUDA toolkit, but no GPU."""

import os
import re

import pytest

from harness import ROOT, edit, fails, refuses, summary, write
from harness.stand_in import change_pendulum


def examples_by_model():
    """One test takes all the run files of a model, in turn, so that the cache compiles each of its
    sets of kernels once. A GPU has one build for all PDEs."""
    groups = {}
    for path in sorted(ROOT.glob("examples/*/*.yaml")):
        model = path.with_name(re.search(r"(?m)^model: (\S+)", path.read_text())[1])
        name = "pdes" if "nestor/pde.h" in model.read_text() else model.stem
        groups.setdefault(name, []).append(path.name)
    return groups


EXAMPLES = examples_by_model()


@pytest.fixture(autouse=True)
def toolkit(folder, monkeypatch):
    """Takes the stand-in off the loader's path."""
    monkeypatch.setenv("LD_LIBRARY_PATH", os.environ["LD_LIBRARY_PATH"].partition(":")[2])


def check(*words):
    return summary("check --device cpu", *words)


def require_toolkit():
    if check("line.yaml")["portable"] is None:
        pytest.skip("there is no CUDA toolkit")


@pytest.mark.slow
@pytest.mark.parametrize("model", EXAMPLES)
def test_every_example_compiles(model):
    require_toolkit()
    architecture = "sm_90" if model == "nile" else "sm_80"
    for example in EXAMPLES[model]:
        report = check(example, "--target", architecture)
        assert report["spilled_bytes"] >= 0, example
        if model == "pendulum":
            assert (report["portable"], report["spilled_bytes"]) == (True, 0)


@pytest.mark.slow
def test_the_pendulum_spills_nothing_on_sm_90_either():
    require_toolkit()
    report = check("pendulum.yaml", "--target", "sm_90")
    assert (report["portable"], report["spilled_bytes"]) == (True, 0)


@pytest.mark.slow
def test_ordinary_c_compiles():
    require_toolkit()
    odd = 'a b "c" $d,e'
    write(f"{odd}/parts/all.h", '#include "weights.h"\n')
    write(
        f"{odd}/parts/weights.h", "static const double weights[] = {1, 2, M_PI, INFINITY, NAN};\n"
    )
    write(
        f"{odd}/m.c",
        """
        #include <float.h>
        #include <limits.h>
        #include <math.h>
        #include <nestor/model.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include "parts/all.h"
        PARAMS(rate);
        STATE(level, count);
        static double max(double a, double b) { return a > b ? a : b; }
        static double norm(int n, const double *restrict v) {
            return n > 0 ? hypot(v[0], v[n - 1]) : 0;
        }
        TRANSITION {
            int k = (int)x->count;
            double rates[] = {k, p->rate}, out[2];
            draw_exits(10, 2, rates, dt, out);
            next->count = out[0] + abs(k % 3) + draw(poisson(2)) + draw(student_t(3, 0, 1)) * 0;
            next->count = floor(fmax(next->count, 0));
            next->level = max(sqrt(2), pow(k, 2)) + norm(2, rates) + weights[k % 3] +
                          lgamma(k + 1) + fmin(k, DBL_MAX) + atan2(1, k) + isnan(x->level) + M_E +
                          fmod(k, 2);
        }
        """,
    )
    write(f"{odd}/m.yaml", '{model: m.c, priors: {rate: "gamma(2, 1)"}, time: {horizon: 2}}')
    report = check(f"{odd}/m.yaml", "--target", "sm_80")
    assert report["portable"] is True
    assert report["methods"]["simulate"]["admitted"] is True


@pytest.mark.slow
def test_check_says_when_a_model_is_only_c():
    require_toolkit()
    change_pendulum("double drive =", "double spare[(int)t + 1], drive = (spare[0] = 1) *")
    report = check("changed.yaml")
    assert report["portable"] is False
    assert re.match("changed.c:15: .*constant", report["portable_reason"])
    refuses(
        "^changed.c:15: a GPU cannot run this", "check changed.yaml --device cpu --target sm_80"
    )

    change_pendulum(
        "TRANSITION {",
        "static double f(double z) { return z < 1 ? z : sin(f(z - 1)) * f(z - 2); }\n"
        "TRANSITION { next->angle = f(t);",
    )
    edit("changed.c", "next->angle = x->angle", "next->angle += x->angle")
    report = check("changed.yaml", "--set", "time.horizon=3")
    assert report["portable"] is False
    assert "calls itself" in report["portable_reason"]
    refuses("no GPU architecture 'sm_8x'", "check line.yaml --device cpu --target sm_8x")
    fails("does not know the architecture sm_999", "check line.yaml --device cpu --target sm_999")
