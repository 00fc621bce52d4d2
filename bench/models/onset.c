// A threshold in the support: no delay is shorter than the onset, where the likelihood peaks.
#include <nestor/model.h>

PARAMS(onset, rate);
OBSERVATION(delay);

OBSERVE {
    double excess = y->delay - p->onset;
    factor(excess < 0 ? -INFINITY : log(p->rate) - p->rate * excess);
}
