/* Yes-or-no answers about a threshold. Only a design that adapts can learn much. */
#include <nestor/model.h>

PARAMS(level);
ACTION(probe);
OBSERVATION(above);

OBSERVE {
    sample(y->above, bernoulli(1 / (1 + exp((u->probe - p->level) / 0.005))));
}
