/* The focusing Schrödinger equation i w_t + w_xx / 2 + |w|^2 w = 0. Its soliton is
 * sech(x - t) exp(i x), where w = re + i im. */
#include <nestor/pde.h>

FIELDS(re, im);

INITIAL {
    f->re = cos(x) / cosh(x);
    f->im = sin(x) / cosh(x);
}

RATE {
    double density = f->re * f->re + f->im * f->im;
    rate->re = -dxx->im / 2 - density * f->im;
    rate->im = dxx->re / 2 + density * f->re;
}
