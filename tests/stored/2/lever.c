/* Dual control: the state is seen, but not which way the lever works. */
#include <nestor/model.h>

PARAMS(reversed);
STATE(place);
ACTION(push);

INITIAL {
    x->place = 2;
}

TRANSITION {
    sample(next->place, normal(x->place + (1 - 2 * p->reversed) * u->push, 0.05));
}

REWARD {
    return last ? -x->place * x->place : 0;
}
