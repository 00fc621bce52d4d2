/* A course of oral doses, in one compartment with first-order absorption. The assay cannot measure
 * below a limit. Times are in hours, amounts in mg, and the volume in litres. */
#include <nestor/model.h>

PARAMS(absorption, clearance, volume, noise, limit);
STATE(gut, blood);
ACTION(dose);
OBSERVATION(concentration);

IMPULSE {
    next->gut += u->dose;
}

RATE {
    rate->gut = -p->absorption * x->gut;
    rate->blood = p->absorption * x->gut - p->clearance / p->volume * x->blood;
}

/* A sample at the limit says only that the level was no higher. Leaving such samples out would
 * keep just the high errors of the washout, and so understate the clearance. */
OBSERVE {
    sample(y->concentration, censored(normal(x->blood / p->volume, p->noise), p->limit, INFINITY));
}
