/* The mountain car (Moore, 1990), with the constants of Gymnasium's continuous version. The engine
 * is too weak to climb to the flag, so the car must first swing back and forth. */
#include <nestor/model.h>

STATE(position, velocity);
ACTION(force);

static const double flag = 0.45, wall = -1.2;

INITIAL {
    sample(x->position, uniform(-0.6, -0.4));
}

TRANSITION {
    double pushed = x->velocity + 0.0015 * u->force - 0.0025 * cos(3 * x->position);
    double velocity = fmin(fmax(pushed, -0.07), 0.07);
    next->position = fmax(x->position + velocity, wall);
    next->velocity = next->position > wall ? velocity : 0;
}

/* The force is held for five steps. */
REWARD {
    return 100 * (x->position >= flag) - 0.5 * u->force * u->force;
}

DONE {
    return x->position >= flag;
}
