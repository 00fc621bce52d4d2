/* Lorenz 63 as Al-Jarrah, Jin, Hosseini and Taghvaei (2024) filter it. */
#include <nestor/model.h>

STATE(x1, x2, x3);
OBSERVATION(y1, y3);

INITIAL {
    sample(x->x1, normal(0, 10));
    sample(x->x2, normal(0, 10));
    sample(x->x3, normal(0, 10));
}

TRANSITION {
    sample(next->x1, normal(x->x1 + dt * 10 * (x->x2 - x->x1), sqrt(0.1)));
    sample(next->x2, normal(x->x2 + dt * (x->x1 * (28 - x->x3) - x->x2), sqrt(0.1)));
    sample(next->x3, normal(x->x3 + dt * (x->x1 * x->x2 - 8.0 / 3 * x->x3), sqrt(0.1)));
}

OBSERVE {
    sample(y->y1, normal(x->x1, sqrt(10)));
    sample(y->y3, normal(x->x3, sqrt(10)));
}
