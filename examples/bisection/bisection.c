/* Is the root above the query? One answer in ten is wrong. */
#include <nestor/model.h>

PARAMS(root);
ACTION(query);
OBSERVATION(above);

OBSERVE {
    sample(y->above, bernoulli(p->root > u->query ? 0.9 : 0.1));
}
