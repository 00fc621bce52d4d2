/* A person compares two baskets of three goods, and moves a slider to say which is better and by
 * how much. Their utility has a constant elasticity of substitution (CES), 1 / (1 - rho). */
#include <nestor/model.h>

enum { GOODS = 3 };

PARAMS(rho, shares[GOODS], sensitivity);
ACTION(first[GOODS], second[GOODS]);
OBSERVATION(preference);

/* The preference is the logit of the slider's position, which stops 2^-22 short of each end. */
static const double SLIDER_END = 15.2492;

static double utility(const double *basket, const double *shares, double rho) {
    double sum = 0;
    for (int i = 0; i < GOODS; i++)
        sum += shares[i] * exp(rho * log(basket[i]));
    return exp(log(sum) / rho);
}

static double distance(const double *a, const double *b) {
    double sum = 0;
    for (int i = 0; i < GOODS; i++)
        sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sqrt(sum);
}

OBSERVE {
    double advantage = utility(u->first, p->shares, p->rho) - utility(u->second, p->shares, p->rho);
    double mean = p->sensitivity * advantage;
    double sd = p->sensitivity * 0.005 * (1 + distance(u->first, u->second));
    sample(y->preference, censored(normal(mean, sd), -SLIDER_END, SLIDER_END));
}
