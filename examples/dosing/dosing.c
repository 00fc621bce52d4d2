/* A drug passes from the gut to the blood, and is cleared at a rate that drifts. Neither amount is
 * seen. At each visit the clinician gives a dose and chooses when to take the next blood sample.
 * Times are in hours, amounts in mg, and the volume in litres. */
#include <nestor/model.h>

PARAMS(absorption, clearance, volume);
STATE(gut, blood);
ACTION(dose, wait);
OBSERVATION(concentration);

/* (1 - exp(-z)) / z, which is 1 at 0. */
static double mean_decay(double z) {
    return fabs(z) > 1e-6 ? (1 - exp(-z)) / z : 1;
}

IMPULSE {
    next->gut += u->dose;
}

/* The linear equations have an exact solution over a whole wait. */
TRANSITION {
    double drift = draw(lognormal(0, 0.1));
    double elimination = drift * p->clearance / p->volume;

    double absorbed = x->gut * p->absorption * dt * mean_decay((p->absorption - elimination) * dt);
    next->gut = x->gut * exp(-p->absorption * dt);
    next->blood = (x->blood + absorbed) * exp(-elimination * dt);
}

OBSERVE {
    sample(y->concentration, normal(x->blood / p->volume, 0.3));
}

/* In nats: each mg and each hour has a price, and a level over 10 mg/l a steep one. */
REWARD {
    double excess = fmax(x->blood / p->volume - 10, 0);
    return -0.001 * u->dose - 0.01 * u->wait - 0.1 * excess * excess;
}
