/* Events at an unknown rate. */
#include <nestor/model.h>

PARAMS(rate);
ACTION(exposure);
OBSERVATION(events);

OBSERVE {
    sample(y->events, poisson(p->rate * u->exposure));
}
