#include <nestor/pde.h>

PARAMS(diffusion);
FIELDS(u);

INITIAL {
    f->u = x * x * cos(M_PI * x);
}

BOUNDARY {
    f->u = -1;
}

RATE {
    rate->u = p->diffusion * laplacian->u + 5 * (f->u - f->u * f->u * f->u);
}
