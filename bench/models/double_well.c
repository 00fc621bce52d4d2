// A hidden state hops between two wells, and is seen through heavy-tailed noise.
#include <nestor/model.h>

PARAMS(depth, drift);
STATE(position);
OBSERVATION(reading);

INITIAL {
    sample(x->position, normal(0, 1));
}

TRANSITION {
    sample(next->position, normal(p->depth * tanh(x->position), p->drift));
}

OBSERVE {
    sample(y->reading, student_t(3, x->position, 0.5));
}
