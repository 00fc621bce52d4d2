/* The target is read apart from a nuisance, which is far from linear. */
#include <nestor/model.h>

PARAMS(level, rate);
ACTION(wait);
OBSERVATION(reading, growth);

OBSERVE {
    sample(y->reading, normal(p->level, 1));
    sample(y->growth, normal(exp(p->rate * u->wait), 0.1));
}
