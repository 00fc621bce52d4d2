/* Tosses of a bent coin. The action does nothing. */
#include <nestor/model.h>

PARAMS(chance);
ACTION(vigour);
OBSERVATION(heads);

OBSERVE {
    sample(y->heads, bernoulli(p->chance));
}
