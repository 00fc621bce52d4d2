// The hierarchy of groups.c, centred.
#include <nestor/model.h>

PARAMS(mu, tau, effect[60]);
OBSERVATION(y);

OBSERVE {
    double effect = p->effect[(int)t], z = (effect - p->mu) / p->tau;
    // Replaces the run file's normal(0, 3) prior on the effect with normal(mu, tau).
    factor(-0.5 * z * z - log(p->tau) + 0.5 * effect * effect / 9 + log(3));
    sample(y->y, normal(effect, 0.25));
}
