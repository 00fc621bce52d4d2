// Hierarchical: cures in ten clinics, with a non-centred random effect on the logit.
#include <nestor/model.h>

PARAMS(mean, spread, effect[10]);
INPUT(clinic, patients);
OBSERVATION(cured);

OBSERVE {
    double logit = p->mean + p->spread * p->effect[(int)in->clinic];
    sample(y->cured, binomial(in->patients, 1 / (1 + exp(-logit))));
}
