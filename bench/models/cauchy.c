// Heavy-tailed: five Cauchy observations, with a Cauchy prior on their location.
#include <nestor/model.h>

PARAMS(location, scale);
OBSERVATION(reading);

OBSERVE {
    sample(y->reading, student_t(1, p->location, p->scale));
}
