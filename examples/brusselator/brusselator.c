#include <nestor/pde.h>

PARAMS(a, b, diffusion);
FIELDS(u, v);

INITIAL {
    f->u = 1 + 0.5 * sin(2 * M_PI * x);
    f->v = 3;
}

RATE {
    double reaction = f->u * f->u * f->v - p->b * f->u;
    rate->u = p->diffusion * laplacian->u + reaction + p->a - f->u;
    rate->v = p->diffusion * laplacian->v - reaction;
}
