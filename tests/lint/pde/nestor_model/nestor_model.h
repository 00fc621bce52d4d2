/* The PDE with which the linters see its differences. */
#include <nestor/pde.h>

PARAMS(speed);
FIELDS(u, v);

FLUX { // NOLINT(readability-function-size)
    flux_x->u = p->speed * f->v;
    flux_y->v = -dy->u;
}
