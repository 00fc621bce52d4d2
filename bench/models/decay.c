// Noise near zero: exponential decay, measured about a thousand times finer than the prior.
#include <nestor/model.h>

PARAMS(amount, rate, noise);
INPUT(when);
OBSERVATION(reading);

OBSERVE {
    sample(y->reading, normal(p->amount * exp(-p->rate * in->when), p->noise));
}
