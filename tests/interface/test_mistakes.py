"""Legal C that is a mistake is refused with its line, and correct C that resembles it is not."""

import re
from pathlib import Path

import pytest

from harness import ROOT, assert_estimate, nestor, refuses, summary, write
from harness.small_model import LINES, exact_log_likelihood, write_model, write_pde

DIVISION = r"division of integers .* write 1\.0/2"
TRUNCATION = r"loses its fraction .* put \(int\)"
UNSET = "uninitialized.*; give it a value"
OUTSIDE = "(array bounds|past the end)"
RANDOM = r"random numbers; use sample\(\) or draw\(\)"
WRITE = "changes a global or static variable"

# What is at file scope, what is in TRANSITION, and the message. An @ marks a mistake at file scope.
MISTAKES = [
    ("", "m = 1/2*x->a;", DIVISION),
    ("", "m = pow(fabs(m), 1/3);", DIVISION),
    ("", "m *= -3/2;", DIVISION),
    ("", "m *= 1 - 1/2 - 1/3;", DIVISION),
    ("", "m *= (double)(2/3);", DIVISION),
    ("", "if (x->a < 1/2) m = 0;", DIVISION),
    ("#define HALF(n) ((n) / 2)", "m *= HALF(1);", DIVISION),
    ("enum { DAYS = 365 }; const int n = 7;", "m *= n / DAYS;", DIVISION),
    ("", "for (int k = 1; k < 4; k++) m += 1/k;", DIVISION),
    ("@static const double rate[] = {0.5, 1/7};", "m *= rate[1];", DIVISION),
    ("", "int k = 0.5 * x->a; m = k;", TRUNCATION),
    ("", "int k = 1; k *= 0.5; m *= k;", TRUNCATION),
    ("static double twice(int k) { return 2 * k; }", "m = twice(m);", TRUNCATION),
    ("@static int half(double v) { return v / 2; }", "m = half(m);", TRUNCATION),
    ("@const int rate = 0.5;", "m *= rate;", TRUNCATION),
    ("typedef double real;", "real r = m; long k = r; m = k;", TRUNCATION),
    ("#include <stdlib.h>", "m = abs(m);", "write fabs"),
    ("", "double k; if (x->a > 0) k = x->a; m = k;", UNSET),
    ("", "double k; if (x->a > 0) k = 1; m *= k;", UNSET),
    ("", "int j = 0, k; if (t > 3) { k = 2; } m *= j + k;", UNSET),
    ("", "double k; if (m > 0) k = t; else if (m < -1) m = 0; m *= k;", UNSET),
    ("", "int k; if (x->a > 0) k = 1; else if (x->a < -1) k = 2; m *= k;", UNSET),
    ("", "double k; for (int i = 0; i < 2; i++) k += p->w[i]; m *= k;", UNSET),
    ("", "double k[3]; k[0] = k[1] = 1; for (int i = 0; i < 3; i++) m *= k[i];", UNSET),
    ("", "double k; next->a = draw(normal(k, 1));", UNSET),
    ("static double f(double v) { double k; if (v > 0) k = v; return k; }", "m = f(m);", UNSET),
    ("", "m *= p->w[2];", OUTSIDE),
    ("", "m *= p->w[-1];", OUTSIDE),
    ("", "for (int i = 0; i <= 2; i++) m += p->w[i];", OUTSIDE),
    ("", "double k[2] = {1, 2}; m *= k[2];", OUTSIDE),
    ("static const double k[99] = {1};", "for (int i = 1; i <= 99; i++) m += k[i];", OUTSIDE),
    ("@double at(double *k) { return k[2]; }", "double k[] = {m, m}; m = at(k);", OUTSIDE),
    ("", "double k[2] = {1, 2, 3}; m *= k[0];", "more values than the array holds"),
    ("", "double k[2000000] = {0}; k[(int)t] = m; m = k[(int)p->s];", "over 1 MB"),
    ("", "m *= 10^-1;", "not a power"),
    ("", "int k = (int)t; m += k^2;", "not a power"),
    ("", "if (m = 0) m = 1;", "write '=='"),
    ("", "if (0 < m < 1) m = 1;", "write 'a < b && b < c'"),
    ("", "if (m > 1); m = 1;", "remove it"),
    ("", "m == 1;", "no effect"),
    ("", "m = 0,5 * x->a;", "beside a comma"),
    ("", "m = (m, 2);", "beside a comma"),
    ("", "if (m == NAN) m = 0;", "write isnan"),
    ("", "m /= 100000 * 100000;", "integer overflow"),
    ("static double before;", "m += before; before = m;", WRITE),
    ("int calls = 0;", "calls++;", WRITE),
    ("struct { double k[2]; } past;", "m += past.k[0]; past.k[0] = m;", WRITE),
    ("@static double f(double v) { static double k; return k += v; }", "m = f(m);", WRITE),
    ("#include <stdlib.h>", "m += rand() / (double)RAND_MAX;", RANDOM),
    ("double drand48(void);", "m += drand48();", RANDOM),
    ("#include <stdlib.h>", "m += random();", RANDOM),
    ("", "m = m^2;", "not a power"),
    ("#include <stdio.h>", 'fscanf(fopen("m.csv", "r"), "%lf", &m);', r"fscanf\(\) depends"),
    ("#include <time.h>", "m += time(NULL) % 2;", r"time\(\) depends on more"),
]


@pytest.mark.parametrize(("top", "code", "message"), MISTAKES, ids=[row[1] for row in MISTAKES])
def test_a_mistake_is_refused_with_its_line(top, code, message):
    write_model(top.removeprefix("@"), TRANSITION=code)
    line = LINES["top" if top.startswith("@") else "TRANSITION"]
    assert refuses(f"^m.c:{line}: .*{message}", "filter m.yaml").count("\n") == 1


def test_misleading_indentation_is_refused():
    write_model(TRANSITION="\n  if (m > 1)\n    m = 1;\n    m /= 2;\n")
    refuses("^m.c:8: .*add braces", "filter m.yaml")


@pytest.mark.sanitized
def test_every_block_is_checked_under_every_command():
    for block, command, ranks in [("INITIAL", "check", 2), ("OBSERVE", "simulate", None)]:
        write_model(**{block: "double k; if (t > 0) k = t; m += k;"})
        refuses(f"^m.c:{LINES[block]}: .*{UNSET}", f"{command} m.yaml", ranks=ranks)
    write_model("", OBSERVE="} REWARD { return p->w[2]; } void unused(void) { /*")
    write("m.c", Path("m.c").read_text().replace("sample(y->v, normal(m, 0.5));", "*/"))
    refuses(f"^m.c:8: .*{OUTSIDE}", "train m.yaml")


@pytest.mark.parametrize(
    ("block", "line", "code", "message"),
    [
        ("INITIAL", 4, "int k = x; m += k;", TRUNCATION),
        ("RATE", 5, "m *= 1/2;", DIVISION),
        ("FLUX", 6, "double k; if (x > 0.5) k = f->u; m = k;", UNSET),
        ("BOUNDARY", 7, "static double k; m = k++;", WRITE),
    ],
)
def test_a_pde_is_checked(block, line, code, message):
    write_pde(**{block: code})
    refuses(f"^m.c:{line}: .*{message}", "solve m.yaml")


@pytest.mark.parametrize("variable", [None, "CPATH", "C_INCLUDE_PATH"])
def test_headers_are_checked(variable):
    env = {variable: "lib"} if variable else {}
    write_model("#include <own.h>" if variable else '#include "lib/own.h"', OBSERVE="m = f(m);")
    for body, message in [("return 2/3 * v;", DIVISION), ("v * 2; return v;", "no effect")]:
        write("lib/own.h", f"#pragma once\nstatic double f(double v) {{ {body} }}\n")
        refuses(f"lib/own.h:2: .*{message}", "filter m.yaml", env=env)


TOP = """
#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define N 5
#define DEBUG(...)
#define SQUARE(v) ((v) * (v))
#define CLIP(v) if (v < 0) v = 0; if (v > 1) v = 1
enum { ODD = 7, MIDDLE = ODD / 2, CELLS = 40 };
typedef double real;
typedef struct { double time, rand; } Pair;
double table[N] = {1, 2, 3, 4, 5}, gain = 2;
static double knots[] = {0, 1, 2, 4};
static int steps = 1e3;
static const int half = N / 2;
static double halves[(N + 1) / 2], quarters[N / 2];
static const char *name = "1/2 is not 2^3";
double never_used;
static __attribute__((noinline)) double sum(double *values, int count) {
    double total = 0;
    while (count--) total += *values++;
    return total;
}
static double random(double v) { return v; }
static double clock(double v) { return fmod(v, 24); }
static int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}
static void slopes(const double *at, double *out, int n) {
    for (int i = 0; i < n; i++) out[i] = -at[(i + 1) % n] + (i > 0 ? at[i - 1] : 0);
}
static void split(double v, double *low, double *high) { *low = v - 1; *high = v + 1; }
"""

# Each is the body of a function of v, a state, and t, a time.
CORRECT = [
    "int k = floor(t); return k;",
    "int n = round(v), c = ceil(v) + 1; long r = rint(v) - trunc(v); return n + c + r;",
    "int k = fmin(fmax(floor(v), 0), N - 1); return table[k];",
    "int k = fmod(floor(t), 7), n = pow(2, k), a = fabs(round(v)); return n + a;",
    "int k = (int)v, n = lround(v), c = (int)(t / 2); return k + n + c;",
    "int k = v > 0 ? 1.0 : -1.0; bool on = v; float f = 0.1 * v; return k + on + f;",
    "return table[N/2] + table[MIDDLE] + table[half] + halves[0] + quarters[1] + 6/half;",
    "double s = 0; for (int i = 0; i < (N+1)/2; i++) s += table[i]; return s;",
    "double s = 0; for (int i = 0; i < N/2; i++) s += (i - N/2) * v; return s;",
    "int h = N/2, q = 1/2; size_t n = sizeof knots / sizeof *knots; return h + q + n;",
    "return 4/2 * v + v * 1/2 + 1.0/2 + 1/2. + 1/2e0 + (double)1/2 + (real)1/2; /* 1/2 */",
    "return v * -1/2 + (double)-1/2 + 1/(double)N + 1/gain + 1/table[1] + gain/3 + 1/exp(v);",
    "return 1/pow(2, 3) + 1/floor(t + 1) + floor(5.5)/2 + 1/(1 + SQUARE(v)) + 1/sqrt(2);",
    "return (int)(N/2) * v + (int)t / 7 + (int)t % 7 + factorial(N/2) + strlen(name);",
    "switch ((int)t) { case N/2: return 1; case 0: t++; default: return t; }",
    "double unused = v; int also_unused; v + 1 > 0 ? (void)0 : (void)0; return steps;",
    "double k; if (v < 0) k = 1; else if (v < 1) k = 2; else k = 3; return k;",
    "double k; if (v < 0) k = -v; else if (v >= 0) k = 2 * v; return k;",
    "double k; if (v > 0) k = v; if (v <= 0) k = 0; return k;",
    "double k; if (v < 0) k = 1; else if (v >= 0 && v < 1) k = v; else if (v >= 1) k = 3;"
    " return k;",
    "double k; bool on = t > 3; if (on) k = exp(v); v = sin(v); return on ? k + v : v;",
    "double k; if (t > 3) k = 2; v = exp(v); if (t > 3) v *= k; return v;",
    "int i, n; double k; n = 3; for (i = 0; i < n; i++) k = v; return k;",
    "int n, a[3]; n = 3; for (int i = 0; i < n; i++) a[i] = i; return a[0] + a[2];",
    "int way; double k; if (v > 0) way = 1; else way = 2;"
    " if (way == 1) k = v; else if (way == 2) k = 0; return k;",
    "double k; if (isnan(v)) k = 0; if (!isnan(v)) k = v; return k;",
    "double k; switch (v > 0) { case 0: k = 1; break; case 1: k = v; break; } return k;",
    "double k; switch ((unsigned)t % 3) { case 0: k = 1; break; case 1: k = v; break;"
    " case 2: k = 3; break; } return k;",
    "double k; for (int i = 0; i < 100; i++) k = v * i; return k;",
    "double k; int i = 0; do k = v / ++i; while (fabs(k) > 1); return k;",
    'if (v > 9) DEBUG("%g", v); else DEBUG("small"); return v;',
    "if (v <= knots[0]) return table[0]; if (v >= knots[3]) return table[3]; int i = 0;"
    " while (v > knots[i + 1]) i++; return table[i] + (table[i + 1] - table[i]) * (v - knots[i]);",
    "int i; for (i = 0; i < 4; i++) if (v < knots[i]) break;"
    " return i == 0 ? 0 : i == 4 ? table[3] : table[i - 1] + knots[i];",
    "int i = 0; while (i < N - 1 && table[i] < v) i++; return table[i];",
    "double a[N], b[N]; for (int i = 0; i < N; i++) a[i] = v + i; for (int i = 0; i < N; i++)"
    " b[i] = (i > 0 ? a[i - 1] : 0) + (i < N - 1 ? a[i + 1] : 0); return sum(b, N);",
    "double l[3][3]; for (int i = 0; i < 3; i++) for (int j = 0; j <= i; j++) {"
    " double s = i == j ? 4 + v * v : 1; for (int k = 0; k < j; k++) s -= l[i][k] * l[j][k];"
    " l[i][j] = i == j ? sqrt(s) : s / l[j][j]; } return l[2][2];",
    "double a[N]; for (int i = 0; i < N; i++) { int j = i; double e = sin(v * i);"
    " while (j > 0 && a[j - 1] > e) { a[j] = a[j - 1]; j--; } a[j] = e; } return a[N/2];",
    "double y[2] = {v, t}, k[4][2], at[2]; for (int s = 0; s < 4; s++) {"
    " for (int i = 0; i < 2; i++) at[i] = s ? y[i] + 0.1 * k[s - 1][i] : y[i];"
    " slopes(at, k[s], 2); } return (k[0][0] + 2 * k[1][0] + 2 * k[2][0] + k[3][0]) / 6;",
    "int low = 0, high = N - 1, middle; while (high - low > 1) { middle = (low + high) / 2;"
    " if (table[middle] > v) high = middle; else low = middle; } return table[low];",
    "double best = -INFINITY; int which = 0; for (int i = 0; i < N; i++)"
    " if (sin(v * i) > best) best = sin(v * i), which = i; return table[which];",
    "double before, s = 0; for (int i = 0; i < 100; i++) { if (i > 0) s += before * v;"
    " before = sin(v + i); } return s;",
    "int day = (int)t % 7; double k; if (day < 5) k = 1; else if (day == 5) k = 2;"
    " else if (day == 6) k = v; return k;",
    "double low, high; split(v, &low, &high); return high - low;",
    "double a[CELLS], b[CELLS]; for (int i = 0; i < CELLS; i++) a[i] = v * i;"
    " slopes(a, b, CELLS); return b[0] + b[CELLS - 1];",
    "int n = 2 + (int)t % 3; double a[n]; for (int i = 0; i < n; i++) a[i] = v; return sum(a, n);",
    "double a[N]; memcpy(a, table, sizeof a); a[0] = v; qsort(a, N, sizeof *a, compare);"
    " return a[N/2];",
    "int i = 0; while (i < 3 && knots[i + 1] < v) i++; return knots[i] + sum(table, N);",
    "double table[2], gain; table[0] = table[1] = gain = v; return table[1] * gain;",
    "static double own[] = {1, 2}; static const double c = 2; return own[v > 0] * c;",
    "if (v < 0) v = 0; if (v > 1) v = 1; CLIP(t); return v + t;",
    "double s = 0; for (int i = 0; i < N; i++) s += table[i]; s /= N; return s;",
    "if (v > 0 && t > 1 || v < -1) return 1; if (v > 0) if (t > 0) return 2; else return 3;"
    " return !v + ((v > 0) == (t > 0));",
    "double k; if ((k = v)) k++; for (int i = 0, j = 3; i < j; i++, j--) k += j; return k;",
    "uint64_t h = (uint64_t)t; h ^= h >> 33; h = (h ^ 0x2) * 0x9E3779B97F4A7C15ULL;"
    " return (h >> 11) * 0x1p-53 + ((int)t ^ 1) + ((v > 0) ^ (t > 1));",
    "Pair pair = {.time = t, .rand = v}; pair.time += 1; return random(pair.rand) + clock(t);",
    "return v == INFINITY || v != v ? -1.0 / 0.0 : fabs((int)t - 3) + lgamma(t + 1) + INT_MAX;",
    'assert(t >= 0); if (t < 0) { printf("t = %g, 1/2\\n", t); fprintf(stderr, "!\\n"); exit(1); }'
    " return 0;",
]


def write_correct_model():
    functions = [f"static double f{i}(double v, double t) {{ {c} }}" for i, c in enumerate(CORRECT)]
    write("correct.h", TOP + "\n".join(functions) + "\n")
    calls = " + ".join(f"f{i}(m, t)" for i in range(len(CORRECT)))
    write_model('#include "correct.h"', TRANSITION=f"m += isnan({calls});")


def test_correct_c_is_taken_and_gives_the_right_answer():
    write_correct_model()
    found = summary("filter m.yaml --set filter.particles=1024")
    assert_estimate(
        found["log_likelihood"], found["stderr"], exact_log_likelihood(), max_stderr=0.3
    )


@pytest.mark.slow
def test_no_model_in_the_tree_or_the_manual_is_refused():
    """Each is given to the wrong command, which objects only once the model has passed."""
    texts = [
        path.read_text()
        for pattern in ["examples/*/*.c", "tests/models/*.c", "tests/stored/*/*.c"]
        for path in ROOT.glob(pattern)
    ]
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        texts += re.findall(r"(?s)```c\n(#include <nestor/(?!nestor.h).*?)```", page.read_text())
    assert len(texts) > 50
    write("m.yaml", "model: m.c\n")
    for text in set(texts):
        write("m.c", text)
        command = "filter" if "<nestor/pde.h>" in text else "solve"
        assert re.search("is a PDE|takes a model with", nestor(command, "m.yaml", status=2).stderr)


@pytest.mark.slow
def test_a_bessel_function_works_once_declared_as_the_message_says():
    code = {"OBSERVE": "m *= j0(0 * t);"}
    write_model(**code)
    refuses(r"write `double j0\(double\);` above the blocks", "filter m.yaml")
    write_model("double j0(double);", **code)
    found = summary("filter m.yaml")
    assert_estimate(
        found["log_likelihood"], found["stderr"], exact_log_likelihood(), max_stderr=0.1, slack=1e-6
    )
