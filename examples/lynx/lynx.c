/* Snowshoe hares and the lynx that eat them, by the Lotka-Volterra equations. Both are counted once
 * a year, in thousands. The equations have no noise, so the likelihood is exact. */
#include <nestor/model.h>

PARAMS(birth, predation, death, conversion, first_hares, first_lynx, hare_noise, lynx_noise);
STATE(hares, lynx);
OBSERVATION(hare_count, lynx_count);

INITIAL {
    x->hares = p->first_hares;
    x->lynx = p->first_lynx;
}

RATE {
    rate->hares = x->hares * (p->birth - p->predation * x->lynx);
    rate->lynx = x->lynx * (p->conversion * x->hares - p->death);
}

OBSERVE {
    sample(y->hare_count, lognormal(log(x->hares), p->hare_noise));
    sample(y->lynx_count, lognormal(log(x->lynx), p->lynx_noise));
}
