/* The model with which the linters see the kernels. */
#include <nestor/model.h>

PARAMS(gain[2], leak);
STATE(level, count);
ACTION(push);
INPUT(wind);
DERIVED(half_life);

INITIAL {
    sample(x->level, normal(p->gain[1], 1));
}

IMPULSE {
    next->level += u->push;
}

RATE {
    rate->level = -p->leak * x->level;
}

TRANSITION {
    sample(next->level, normal(p->leak * x->level + dt * p->gain[0] * u->push, 1));
    sample(next->count, poisson(fmax(x->level, in->wind)));
}

REWARD {
    return -x->level * x->level;
}

DONE {
    return x->level > 10;
}

DERIVE {
    d->half_life = log(2) / p->leak;
}
