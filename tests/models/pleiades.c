/* Pleiades, of the Bari test set for initial value problems: seven stars in a plane. */
#include <nestor/model.h>

PARAMS(scale);
STATE(c[28]);
OBSERVATION(first);

/* Where each group of seven coordinates starts. */
enum { STARS = 7, X = 0, Y = 7, SPEED_X = 14, SPEED_Y = 21 };

INITIAL {
    const double start[] = {3, 3, -1, -3, 2, -2, 2, 3, -3, 2, 0, 0, -4, 4};
    for (int i = 0; i < 2 * STARS; i++)
        x->c[i] = start[i];
    x->c[SPEED_X + 5] = 1.75;
    x->c[SPEED_X + 6] = -1.5;
    x->c[SPEED_Y + 3] = -1.25;
    x->c[SPEED_Y + 4] = 1;
}

RATE {
    for (int i = 0; i < STARS; i++) {
        rate->c[X + i] = x->c[SPEED_X + i];
        rate->c[Y + i] = x->c[SPEED_Y + i];
        for (int j = 0; j < i; j++) {
            double across = x->c[X + j] - x->c[X + i];
            double up = x->c[Y + j] - x->c[Y + i];
            double square = across * across + up * up;
            double pull = p->scale / (square * sqrt(square));
            rate->c[SPEED_X + i] += (j + 1) * pull * across;
            rate->c[SPEED_Y + i] += (j + 1) * pull * up;
            rate->c[SPEED_X + j] -= (i + 1) * pull * across;
            rate->c[SPEED_Y + j] -= (i + 1) * pull * up;
        }
    }
}

OBSERVE {
    sample(y->first, normal(x->c[0], 1));
}
