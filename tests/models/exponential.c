#include <nestor/pde.h>

PARAMS(growth);
FIELDS(u);

INITIAL {
    f->u = 1;
}

RATE {
    rate->u = p->growth * f->u;
}
