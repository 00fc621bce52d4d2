/* The best time to read a decaying signal is one time constant after the start. */
#include <nestor/model.h>

PARAMS(rate);
ACTION(wait);
OBSERVATION(signal);

OBSERVE {
    sample(y->signal, normal(exp(-p->rate * t), 0.005));
}

REWARD {
    return -0.5 * u->wait;
}
