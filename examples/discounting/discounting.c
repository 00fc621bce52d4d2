/* Would you take `now` today, or 100 after `delay` days? The answer shows how steeply a person
 * discounts the future, and how firmly. */
#include <nestor/model.h>

PARAMS(steepness, wavering);
ACTION(now, delay);
OBSERVATION(takes_now);

OBSERVE {
    double advantage = u->now - 100 / (1 + p->steepness * u->delay);
    sample(y->takes_now, bernoulli(0.5 + 0.49 * erf(advantage / (0.001 + p->wavering))));
}
