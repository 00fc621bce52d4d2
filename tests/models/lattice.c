/* A torus of 4 x 4 cells, linear and normal. Each cell takes from its four neighbours' last values
 * and from two of their next, and each reading mixes two cells. */
#include <nestor/model.h>

STATE(cell[4][4]);
OBSERVATION(reading[4][4]);

INITIAL {
    for (int i = 0; i < 16; i++)
        sample(x->cell[i / 4][i % 4], normal(0, 1));
}

TRANSITION {
    for (int i = 3; i >= 0; i--) {
        for (int j = 0; j < 4; j++) {
            double around = x->cell[(i + 1) % 4][j] + x->cell[(i + 3) % 4][j] +
                            x->cell[i][(j + 1) % 4] + x->cell[i][(j + 3) % 4];
            double fresh = (i < 3 ? next->cell[i + 1][j] : 0) + (j > 0 ? next->cell[i][j - 1] : 0);
            sample(next->cell[i][j], normal(0.15 * around + 0.2 * fresh, 1));
        }
    }
}

OBSERVE {
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            sample(y->reading[i][j], normal(x->cell[i][j] + 0.2 * x->cell[i][(j + 1) % 4], 0.5));
}
