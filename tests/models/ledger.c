/* Nothing is random but the reading, so every state can be worked out by hand. */
#include <nestor/model.h>

PARAMS(flow);
STATE(passed, rained, pushed, steps);
COUNTERS(passed);
INPUT(rain);
ACTION(push);
OBSERVATION(meter, gauge);

TRANSITION {
    next->passed += p->flow * dt;
    next->rained += in->rain * dt;
    next->pushed += u->push * dt;
    next->steps += 1;
}

OBSERVE {
    sample(y->meter, normal(x->passed, 1));
    sample(y->gauge, normal(in->rain, 2));
}
