/* Stochastic volatility: a day's return is normal, with a log variance that wanders about a mean.
 * dax.csv is 100 x the log returns of the DAX in 1991-98, from R's datasets::EuStockMarkets. */
#include <nestor/model.h>

PARAMS(mu, rho, sigma);
STATE(log_variance);
OBSERVATION(ret);

INITIAL {
    sample(x->log_variance, normal(p->mu, p->sigma / sqrt(1 - p->rho * p->rho)));
}

TRANSITION {
    sample(next->log_variance, normal(p->mu + p->rho * (x->log_variance - p->mu), p->sigma));
}

OBSERVE {
    sample(y->ret, normal(0, exp(x->log_variance / 2)));
}
