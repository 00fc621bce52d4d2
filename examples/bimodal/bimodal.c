/* Each of two values is seen only by its square, so the belief has four modes, and none can be
 * ruled out. A bootstrap filter soon loses some. The model is that of Al-Jarrah, Jin, Hosseini and
 * Taghvaei (2024), and bimodal.csv is from `nestor simulate`. */
#include <nestor/model.h>

PARAMS(noise_sd);
STATE(value[2]);
OBSERVATION(square[2]);

INITIAL {
    for (int i = 0; i < 2; i++)
        sample(x->value[i], normal(0, 1));
}

TRANSITION {
    for (int i = 0; i < 2; i++)
        sample(next->value[i], normal(0.9 * x->value[i], 2 * p->noise_sd));
}

OBSERVE {
    for (int i = 0; i < 2; i++)
        sample(y->square[i], normal(x->value[i] * x->value[i], p->noise_sd));
}
