/* Linear and normal, so Kalman's filter is exact, with all that might trip a filter up: noise that
 * one field passes to another, a field with none, a counter, an action, and a lognormal reading. */
#include <nestor/model.h>

PARAMS(gusts, reading_sd);
STATE(height, climb, gained);
ACTION(lift);
OBSERVATION(altimeter, pressure, variometer);
COUNTERS(gained);

INITIAL {
    sample(x->height, normal(10, 1));
    sample(x->climb, normal(0.2 * (x->height - 10), 0.5));
}

TRANSITION {
    sample(next->climb, normal(x->climb + dt * (u->lift - 0.5 * x->climb), p->gusts * sqrt(dt)));
    sample(next->height, normal(x->height + dt * next->climb, 0.3 * sqrt(dt)));
    next->gained = x->gained + dt * next->climb;
}

OBSERVE {
    sample(y->altimeter, normal(x->height, p->reading_sd));
    sample(y->pressure, lognormal(-0.1 * x->height, 0.1));
    sample(y->variometer, normal(x->gained + 0.2 * (y->altimeter - x->height), 0.6));
}
