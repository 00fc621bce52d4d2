#include <nestor/pde.h>

PARAMS(speed);
FIELDS(u, v); /* the displacement, and its velocity */

INITIAL {
    f->u = sin(M_PI * x) + 0.5 * sin(4 * M_PI * x);
    f->v = 0;
}

BOUNDARY {
    f->u = 0;
    f->v = 0;
}

RATE {
    rate->u = f->v;
    rate->v = p->speed * p->speed * laplacian->u;
}
