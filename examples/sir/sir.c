/* An outbreak in a town, of which a share of each week's new cases is reported. Time is in days.
 * sir.csv is simulated at the values in sir.yaml, and one week's report is missing. */
#include <nestor/model.h>

PARAMS(population, reproduction, infectious_days, reported_share);
STATE(susceptible, infectious, new_cases);
COUNTERS(new_cases);
OBSERVATION(reports);

INITIAL {
    x->infectious = 20;
    x->susceptible = p->population - x->infectious;
}

TRANSITION {
    double force = p->reproduction / p->infectious_days * x->infectious / p->population;
    double caught = draw(binomial(x->susceptible, -expm1(-force * dt)));
    double recovered = draw(binomial(x->infectious, -expm1(-dt / p->infectious_days)));
    next->susceptible -= caught;
    next->infectious += caught - recovered;
    next->new_cases += caught;
}

OBSERVE {
    sample(y->reports, negative_binomial(p->reported_share * x->new_cases, 20));
}
