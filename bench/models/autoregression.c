// Linear-Gaussian: an autoregression seen through noise, either of whose sds may be near zero.
#include <nestor/model.h>

PARAMS(memory, drift, noise);
STATE(level);
OBSERVATION(reading);

INITIAL {
    sample(x->level, normal(0, 1));
}

TRANSITION {
    sample(next->level, normal(p->memory * x->level, p->drift));
}

OBSERVE {
    sample(y->reading, normal(x->level, p->noise));
}
