/* A qubit precesses for the time `wait`, and is then measured. A long wait is sensitive to the
 * frequency, but cannot tell it from its aliases. */
#include <nestor/model.h>

PARAMS(frequency);
ACTION(wait);
OBSERVATION(flipped);

OBSERVE {
    sample(y->flipped, bernoulli(0.5 - 0.5 * cos(p->frequency * u->wait)));
}
