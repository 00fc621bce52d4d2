// A hidden Markov chain switches a Poisson rate between a quiet and a busy regime.
#include <nestor/model.h>

PARAMS(stay, quiet, extra);
STATE(busy);
OBSERVATION(count);

INITIAL {
    sample(x->busy, bernoulli(0.5));
}

TRANSITION {
    sample(next->busy, bernoulli(x->busy > 0.5 ? p->stay : 1 - p->stay));
}

OBSERVE {
    sample(y->count, poisson(p->quiet + p->extra * x->busy));
}
