/* Influenza in a boarding school of 763. B counts the boys who are in bed. */
#include <nestor/model.h>

PARAMS(Beta, muI, muQ, rho);
STATE(susceptible, infectious, in_bed);
OBSERVATION(B);

INITIAL {
    x->susceptible = 762;
    x->infectious = 1;
}

TRANSITION {
    double caught = draw(binomial(x->susceptible, -expm1(-p->Beta * x->infectious * dt / 763)));
    double confined = draw(binomial(x->infectious, -expm1(-p->muI * dt)));
    double risen = draw(binomial(x->in_bed, -expm1(-p->muQ * dt)));
    next->susceptible -= caught;
    next->infectious += caught - confined;
    next->in_bed += confined - risen;
}

OBSERVE {
    sample(y->B, poisson(p->rho * x->in_bed + 1e-6));
}
