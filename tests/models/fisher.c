/* Fisher's equation, with Ablowitz and Zeppetella's travelling wave. */
#include <nestor/pde.h>

FIELDS(u);

static double front(double x, double t) {
    return pow(1 + exp(x / sqrt(6) - 5 * t / 6), -2);
}

INITIAL {
    f->u = front(x, t);
}

BOUNDARY {
    f->u = front(x, t);
}

RATE {
    rate->u = dxx->u + f->u * (1 - f->u);
}
