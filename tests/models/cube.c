/* Heat in a box with a wall of each kind: the one mode decays at 1.5 pi^2 times the conductivity.
 */
#include <nestor/pde.h>

FIELDS(u);

INITIAL {
    f->u = sin(M_PI * x / 2) * cos(M_PI * y / 2) * sin(M_PI * z);
}

RATE {
    rate->u = 0.1 * (dxx->u + dyy->u + dzz->u);
}
