/* A seen state: a noisy step towards 0, which the action pushes. */
#include <nestor/model.h>

PARAMS(pull, gain);
STATE(place);
ACTION(push);

TRANSITION {
    sample(next->place, normal(p->pull * x->place + p->gain * u->push, 1));
}
