/* Chooses the lag of the fixed-lag smoother (Kitagawa and Sato, 2001), which ignores all data
 * beyond it. Pilot filters double the lag for as long as that shifts the smoothed means. */
#ifndef SMC_SMOOTH_LAG_H
#define SMC_SMOOTH_LAG_H

#include "smc/filter/inference.h"

/* Raises *lag as needed, for filters with `particles`. It becomes 0 if the state's memory is so
 * long that the whole genealogy is needed. */
Status lag_choose(const Inference *inference, int particles, int *lag);

#endif
