/* Dynamics that are not known at all: a Gaussian-process state-space model. kink.csv is from the
 * toy system of Svensson and Schon (2017), whose drift is -10 x / (1 + 3 x^2), with a process sd of
 * 1 and a reading sd of 0.3. */
#include <nestor/gp.h>

PARAMS(drift[48], length, process_sd, reading_sd);
STATE(level);
OBSERVATION(reading);

GP(drift, p->length, -6, 6);

INITIAL {
    sample(x->level, normal(0, 2));
}

TRANSITION {
    sample(next->level, normal(drift(p, x->level), p->process_sd));
}

OBSERVE {
    sample(y->reading, normal(x->level, p->reading_sd));
}
