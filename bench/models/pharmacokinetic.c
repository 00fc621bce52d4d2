/* TestBED's pharmacokinetic task: blood samples after one oral dose of 400. */
#include <nestor/model.h>

PARAMS(absorption, elimination, volume);
ACTION(hour);
OBSERVATION(concentration);

OBSERVE {
    double curve = exp(-p->elimination * u->hour) - exp(-p->absorption * u->hour);
    double mean = 400 / p->volume * p->absorption / (p->absorption - p->elimination) * curve;
    sample(y->concentration, normal(mean, sqrt(0.01 * mean * mean + 0.1)));
}
