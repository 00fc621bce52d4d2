# shellcheck shell=bash
# What the real NVRTC makes of the kernels. These need a CUDA toolkit, but no GPU.

use_toolkit() {
    skip_if_sanitized
    LD_LIBRARY_PATH=${LD_LIBRARY_PATH#"$STAND_IN"}
    nestor check line.yaml --device cpu --json >check.json
    [[ $(jq .portable check.json) != null ]] || exit 77
}

# examples_compile ARCHITECTURE NAME...: the pendulum and those, or with THOROUGH set all of
# them, which takes minutes.
examples_compile() {
    local examples=("${@:2}") example
    [[ -z ${THOROUGH:-} ]] || examples=("$ROOT"/examples/*/*.yaml)
    use_toolkit
    for example in "${examples[@]}" pendulum.yaml; do
        nestor check "$example" --device cpu --target "$1" --json >check.json
    done
    holds check.json '.portable and .spilled_bytes == 0'
}

test_examples_compile_for_sm_80() {
    examples_compile sm_80 burgers.yaml
}

test_examples_compile_for_sm_90() {
    examples_compile sm_90 nile.yaml
}

# shellcheck disable=SC2016
test_ordinary_c_compiles() {
    use_toolkit
    local odd='a b "c" $d,e'
    mkdir -p "$odd/parts"
    echo '#include "weights.h"' >"$odd/parts/all.h"
    echo 'static const double weights[] = {1, 2, M_PI, INFINITY, NAN};' >"$odd/parts/weights.h"
    cat >"$odd/m.c" <<'MODEL'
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
static double norm(int n, const double *restrict v) { return n > 0 ? hypot(v[0], v[n - 1]) : 0; }
TRANSITION {
    int k = (int)x->count;
    double rates[] = {k, p->rate}, out[2];
    draw_exits(10, 2, rates, dt, out);
    next->count = out[0] + abs(k % 3) + draw(poisson(2)) + draw(student_t(3, 0, 1)) * 0;
    next->count = floor(fmax(next->count, 0));
    next->level = max(sqrt(2), pow(k, 2)) + norm(2, rates) + weights[k % 3] + lgamma(k + 1) +
                  fmin(k, DBL_MAX) + atan2(1, k) + isnan(x->level) + M_E + fmod(k, 2);
}
MODEL
    echo '{model: m.c, priors: {rate: "gamma(2, 1)"}, time: {horizon: 2}}' >"$odd/m.yaml"
    nestor check "$odd/m.yaml" --device cpu --target sm_80 --json >check.json
    holds check.json '.portable and .methods.simulate.admitted'
}

test_check_says_when_a_model_is_only_c() {
    use_toolkit
    variant 'double drive =' 'double spare[(int)t + 1], drive = (spare[0] = 1) *'
    nestor check changed.yaml --device cpu --json >check.json
    holds check.json '.portable == false and (.portable_reason | test("^changed.c:15: .*constant"))'
    refuses '^changed.c:15: a GPU cannot run this' check changed.yaml --device cpu --target sm_80
    variant 'TRANSITION {' 'static double f(double z) { return z < 1 ? z : sin(f(z - 1)) * f(z - 2); }
TRANSITION { next->angle = f(t);'
    sed -i 's/next->angle = x->angle/next->angle += x->angle/' changed.c
    nestor check changed.yaml --device cpu --json --set time.horizon=3 >check.json
    holds check.json '.portable == false and (.portable_reason | test("calls itself"))'
    refuses "no GPU architecture 'sm_8x'" check line.yaml --device cpu --target sm_8x
    ends_with 1 'does not know the architecture sm_999' check line.yaml --device cpu --target sm_999
}
