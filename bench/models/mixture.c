// Multimodal: two normal components whose labels can switch, with modes of unequal weight.
#include <nestor/model.h>

PARAMS(first, second, share);
OBSERVATION(reading);

OBSERVE {
    double a = y->reading - p->first, b = y->reading - p->second;
    double sum = p->share * exp(-0.5 * a * a) + (1 - p->share) * exp(-0.5 * b * b);
    factor(log(sum / sqrt(2 * M_PI)));
}
