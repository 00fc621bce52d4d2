#include <nestor/gp.h>

PARAMS(drift[4], process_sd);
STATE(level);
OBSERVATION(reading);

GP(drift, 0.5, -3, 3);

TRANSITION {
    sample(next->level, normal(drift(p, x->level), p->process_sd));
}

OBSERVE {
    sample(y->reading, normal(x->level, 0.3));
}
