/* A drug's concentration after one oral dose, in one compartment. There is no state: the curve is a
 * formula in the time. theophylline.csv is subject 1 of R's datasets::Theoph. */
#include <nestor/model.h>

PARAMS(dose, elimination, absorption, clearance, noise);
OBSERVATION(concentration);

OBSERVE {
    double scale = p->dose * p->elimination * p->absorption /
                   (p->clearance * (p->absorption - p->elimination));
    sample(y->concentration,
           normal(scale * (exp(-p->elimination * t) - exp(-p->absorption * t)), p->noise));
}
