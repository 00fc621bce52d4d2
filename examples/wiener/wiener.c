/* A semiparametric Wiener model: a linear system of the second order, read through a curve that is
 * not known. The input's gain is 1, which sets the scale. wiener.csv is from coefficients of 1.2
 * and -0.6, the curve 2 tanh(z / 2) + sin(1.5 z) / 2, and sds of 0.2 and 0.1. */
#include <nestor/gp.h>

PARAMS(curve[32], length, feedback[2], process_sd, reading_sd);
STATE(signal, earlier);
ACTION(push);
OBSERVATION(reading);

GP(curve, p->length, -8, 8);

INITIAL {
    sample(x->signal, normal(0, 1));
    sample(x->earlier, normal(0, 1));
}

/* A little noise in the copy lets a path take a new past, without which the chain would barely
 * move. */
TRANSITION {
    double echo = p->feedback[0] * x->signal + p->feedback[1] * x->earlier;
    sample(next->signal, normal(echo + u->push, p->process_sd));
    sample(next->earlier, normal(x->signal, 0.1));
}

/* The curve is learnt as its departure from a rising line, which settles its sign. */
OBSERVE {
    sample(y->reading, normal(0.5 * x->signal + curve(p, x->signal), p->reading_sd));
}
