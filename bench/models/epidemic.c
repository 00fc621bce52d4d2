// A hidden chain-binomial SIS epidemic among 20 people, of whose cases only some are reported.
#include <nestor/model.h>

PARAMS(contact, reporting);
STATE(infected);
OBSERVATION(reported);

INITIAL {
    x->infected = 3;
}

TRANSITION {
    double risk = 1 - exp(-0.02 - p->contact * x->infected / 20);
    double caught = draw(binomial(20 - x->infected, risk));
    double recovered = draw(binomial(x->infected, 0.4));
    next->infected = x->infected + caught - recovered;
}

OBSERVE {
    sample(y->reported, binomial(x->infected, p->reporting));
}
