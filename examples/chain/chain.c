/* The pollution at 100 stations down a river. Each keeps half of what it had, and takes some of
 * what is now upstream. It is linear and normal, so filter.method kalman gives the exact answer to
 * compare with. chain.csv is from `nestor simulate`. */
#include <nestor/model.h>

enum { STATIONS = 100 };

PARAMS(kept, passed, reading_sd);
STATE(level[STATIONS]);
OBSERVATION(reading[STATIONS]);

INITIAL {
    for (int i = 0; i < STATIONS; i++)
        sample(x->level[i], normal(i > 0 ? p->passed * x->level[i - 1] : 0, 1));
}

TRANSITION {
    for (int i = 0; i < STATIONS; i++) {
        double upstream = i > 0 ? next->level[i - 1] : 0;
        sample(next->level[i], normal(p->kept * x->level[i] + p->passed * upstream, 1));
    }
}

OBSERVE {
    for (int i = 0; i < STATIONS; i++)
        sample(y->reading[i], normal(x->level[i], p->reading_sd));
}
