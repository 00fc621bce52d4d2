"""A first-order autoregression seen in noise, into which a test puts C of its own."""

import numpy as np

from harness.files import write

# The lines of m.c that hold each part.
LINES = {"top": 2, "INITIAL": 6, "TRANSITION": 7, "OBSERVE": 8}
DATA = np.round(np.random.default_rng(1).normal(size=50), 3)


def write_model(top="", *, path="m.c", **code):
    """Each block's code comes before its `sample`, and may change the mean `m`."""
    write(
        path,
        "#include <nestor/model.h>\n"
        f"{top}\n"
        "PARAMS(s, w[2]);\nSTATE(a);\nOBSERVATION(v);\n"
        f"INITIAL {{ double m = 0; {code.pop('INITIAL', '')} sample(x->a, normal(m, 1)); }}\n"
        f"TRANSITION {{ double m = 0.5 * x->a; {code.pop('TRANSITION', '')}"
        " sample(next->a, normal(m, p->s)); }\n"
        f"OBSERVE {{ double m = x->a; {code.pop('OBSERVE', '')} sample(y->v, normal(m, 0.5)); }}\n",
    )
    assert not code
    write("m.csv", "time,v\n" + "".join(f"{t},{v}\n" for t, v in enumerate(DATA)))
    write("m.yaml", f"model: {path}\ndata: m.csv\nparameters: {{s: 1, w: 0.25}}\n")


def exact_log_likelihood(noise_sd=0.5):
    mean, variance, total = 0.0, 1.0, 0.0
    for value in DATA:
        spread = variance + noise_sd**2
        total -= 0.5 * (np.log(2 * np.pi * spread) + (value - mean) ** 2 / spread)
        gain = variance / spread
        mean, variance = 0.5 * (mean + gain * (value - mean)), 0.25 * variance * (1 - gain) + 1
    return total


def write_pde(top="", **code):
    """Diffusion on a rod. RATE is on line 5 of m.c, and each block may change its value `m`."""
    write(
        "m.c",
        f"#include <nestor/pde.h>\n{top}\nFIELDS(u);\n"
        f"INITIAL {{ double m = sin(M_PI * x); {code.get('INITIAL', '')} f->u = m; }}\n"
        f"RATE {{ double m = 0.1 * dxx->u; {code.get('RATE', '')} rate->u = m; }}\n"
        f"FLUX {{ double m = 0; {code.get('FLUX', '')} flux_x->u = m; }}\n"
        f"BOUNDARY {{ double m = 0; {code.get('BOUNDARY', '')} f->u = m; }}\n",
    )
    grid = "{x: {range: [0, 1], cells: 16, boundary: dirichlet}}"
    write("m.yaml", f"model: m.c\ngrid: {grid}\ntime: {{end: 1, step: 0.1}}\n")
