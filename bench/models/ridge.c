// A curved ridge: the data identify only the product of two parameters of either sign.
#include <nestor/model.h>

PARAMS(gain, source);
OBSERVATION(reading);

OBSERVE {
    sample(y->reading, normal(p->gain * p->source, 0.2));
}
