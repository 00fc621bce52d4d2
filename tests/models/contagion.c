/* Three flocks in a row, each sick or well. Whom a flock's law reads depends on its own health. */
#include <nestor/model.h>

STATE(sick[3]);
OBSERVATION(losses[3]);

INITIAL {
    for (int i = 0; i < 3; i++)
        sample(x->sick[i], bernoulli(0.3));
}

TRANSITION {
    for (int i = 0; i < 3; i++) {
        double exposed = i > 0 && x->sick[i] == 0 ? next->sick[i - 1] : 0;
        sample(next->sick[i], bernoulli(x->sick[i] > 0 ? 0.8 : 0.1 + 0.5 * exposed));
    }
}

OBSERVE {
    for (int i = 0; i < 3; i++)
        sample(y->losses[i], poisson(1 + 4 * x->sick[i]));
}
