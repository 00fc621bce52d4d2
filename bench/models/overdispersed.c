// Counts: negative binomial regression, with the dispersion unknown.
#include <nestor/model.h>

PARAMS(intercept, slope, size);
INPUT(dose);
OBSERVATION(count);

OBSERVE {
    sample(y->count, negative_binomial(exp(p->intercept + p->slope * in->dose), p->size));
}
