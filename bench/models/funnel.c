// Neal's (2003) funnel, centred, with one weak observation of each effect.
#include <nestor/model.h>

PARAMS(log_sd, effect[6]);
INPUT(group);
OBSERVATION(reading);

OBSERVE {
    double effect = p->effect[(int)in->group], z = effect * exp(-p->log_sd);
    // Replaces the run file's normal(0, 10) prior on the effect with normal(0, exp(log_sd)).
    factor(-0.5 * z * z - p->log_sd + 0.5 * effect * effect / 100 + log(10));
    sample(y->reading, normal(effect, 1));
}
