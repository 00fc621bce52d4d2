#include <nestor/pde.h>

PARAMS(diffusion);
FIELDS(u);

INITIAL {
    f->u = tanh((0.6 - sqrt(x * x + 2.25 * y * y)) / 0.2);
}

BOUNDARY {
    f->u = -1;
}

RATE {
    rate->u = p->diffusion * laplacian->u + 5 * (f->u - f->u * f->u * f->u);
}
