#include <nestor/pde.h>

PARAMS(conductivity);
FIELDS(u);

INITIAL {
    f->u = sin(M_PI * x);
}

RATE {
    rate->u = p->conductivity * dxx->u;
}
