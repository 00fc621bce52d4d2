/* A straight line through noisy points. It has no state, and its evidence has a closed form.
 * regression.csv is made up. */
#include <nestor/model.h>

PARAMS(intercept, slope);
ACTION(dose);
OBSERVATION(response);

OBSERVE {
    sample(y->response, normal(p->intercept + p->slope * u->dose, 0.5));
}
