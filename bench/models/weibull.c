// A two-alternative forced choice, with the Weibull psychometric function of QUEST+ in decibels.
#include <nestor/model.h>

PARAMS(threshold, slope, lapse);
ACTION(intensity);
OBSERVATION(correct);

OBSERVE {
    double unseen = exp(-exp(log(10) / 20 * p->slope * (u->intensity - p->threshold)));
    sample(y->correct, bernoulli(1 - p->lapse - (0.5 - p->lapse) * unseen));
}
