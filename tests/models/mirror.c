/* The outcomes hide the sign of the first unknown, so every posterior has two modes. */
#include <nestor/model.h>

PARAMS(hidden_sign, plain);
ACTION(unused);
OBSERVATION(size, reading);

OBSERVE {
    sample(y->size, normal(fabs(p->hidden_sign), 1e-3));
    sample(y->reading, normal(p->plain, 1e-3));
}
