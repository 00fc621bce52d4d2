// 100 unknowns: linear regression on 99 correlated covariates, with the noise unknown.
#include <nestor/model.h>

PARAMS(noise, weight[99]);
INPUT(covariate[99]);
OBSERVATION(response);

OBSERVE {
    double mean = 0;
    for (int k = 0; k < 99; k++)
        mean += p->weight[k] * in->covariate[k];
    sample(y->response, normal(mean, p->noise));
}
