/* TestBED's Michaelis-Menten task: the rate of a reaction at a chosen concentration. */
#include <nestor/model.h>

PARAMS(max_rate, half_saturation);
ACTION(substrate);
OBSERVATION(rate);

OBSERVE {
    sample(y->rate, normal(p->max_rate * u->substrate / (p->half_saturation + u->substrate), 2.5));
}
