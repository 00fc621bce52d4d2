/* Nutria: theta-logistic growth, seen with normal noise. */
#include <nestor/model.h>

STATE(size);
OBSERVATION(y);

INITIAL {
    sample(x->size, normal(0, 1));
}

TRANSITION {
    sample(next->size, normal(x->size + 0.15 - 0.12 * exp(0.1 * x->size), 0.47));
}

OBSERVE {
    sample(y->y, normal(x->size, 0.39));
}
