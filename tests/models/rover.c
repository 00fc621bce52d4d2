/* Hard on a belief filter: an unknown gain, noise with edges, a flag without noise, a reading that
 * comes only in range, one that is exactly 0 on one side, and late on a reading that has no
 * density. */
#include <nestor/model.h>

PARAMS(gain);
STATE(place, travelled);
COUNTERS(travelled);
ACTION(push);
OBSERVATION(odometer, side, range, depth, late);

INITIAL {
    sample(x->place, normal(0, 1));
}

TRANSITION {
    double move = dt * p->gain * u->push + draw(laplace(0, 0.2));
    next->place += move;
    next->travelled += move;
}

OBSERVE {
    sample(y->odometer, uniform(x->travelled - 0.5, x->travelled + 0.5));
    y->side = x->place > 0 ? 1 : -1;
    if (fabs(x->place) < 1)
        sample(y->range, normal(x->place, 0.3));
    sample(y->depth, normal(0, x->place > 0.5 ? 0.01 : 0));
    if (t > 4.5)
        y->late = x->place + draw(normal(0, 1));
}

REWARD {
    return -x->place * x->place;
}
