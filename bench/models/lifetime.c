// Photons counted at a chosen delay after a flash.
#include <nestor/model.h>

PARAMS(brightness, lifetime);
ACTION(delay);
OBSERVATION(photons);

OBSERVE {
    sample(y->photons, poisson(1 + p->brightness * exp(-u->delay / p->lifetime)));
}
