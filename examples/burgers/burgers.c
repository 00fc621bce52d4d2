#include <nestor/pde.h>

PARAMS(viscosity);
FIELDS(u);

INITIAL {
    f->u = -sin(M_PI * x);
}

BOUNDARY {
    f->u = 0;
}

FLUX {
    flux_x->u = f->u * f->u / 2;
}

RATE {
    rate->u = p->viscosity * laplacian->u;
}
