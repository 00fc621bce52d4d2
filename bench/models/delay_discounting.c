// Hyperbolic discounting, in the form of the TestBED benchmark.
#include <nestor/model.h>

PARAMS(steepness, wavering);
ACTION(now, delay);
OBSERVATION(waits);

OBSERVE {
    double advantage = 100 / (1 + p->steepness * u->delay) - u->now;
    sample(y->waits, bernoulli(0.01 + 0.49 * erfc(-M_SQRT1_2 * advantage / p->wavering)));
}
