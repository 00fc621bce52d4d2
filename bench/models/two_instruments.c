// A wide mode and a needle: either a rough or a precise instrument took all of the readings.
#include <nestor/model.h>

PARAMS(choice, level[6]);
ACTION(specimen);
OBSERVATION(reading);

OBSERVE {
    sample(y->reading, normal(p->level[(int)u->specimen], p->choice > 0 ? 0.01 : 0.5));
}
