/* Growth that switches among three hidden regimes: boom, stagnation and slump. Each has its own
 * mean, and its own chances for the next regime. regimes.csv is simulated from this model. */
#include <nestor/model.h>

enum { REGIMES = 3 };

PARAMS(after_boom[REGIMES], after_stagnation[REGIMES], after_slump[REGIMES], boom, slump, noise);
STATE(regime);
OBSERVATION(growth);

/* Choosing a value, and not indexing by the regime, lets the filter vectorise. */
static double by_regime(double regime, double in_boom, double in_stagnation, double in_slump) {
    return regime == 0 ? in_boom : regime == 1 ? in_stagnation : in_slump;
}

INITIAL {
    const double equal[REGIMES] = {1, 1, 1};
    sample(x->regime, categorical(REGIMES, equal));
}

TRANSITION {
    double chances[REGIMES];
    for (int i = 0; i < REGIMES; i++)
        chances[i] =
            by_regime(x->regime, p->after_boom[i], p->after_stagnation[i], p->after_slump[i]);
    sample(next->regime, categorical(REGIMES, chances));
}

OBSERVE {
    sample(y->growth, normal(by_regime(x->regime, p->boom, 0, p->slump), p->noise));
}
