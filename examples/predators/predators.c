/* Prey and predators, on a log scale, whose numbers swing at random. The prey are counted almost
 * exactly, and the predators not at all. predators.csv is from `nestor simulate`. */
#include <nestor/model.h>

PARAMS(growth, swing_sd, count_sd);
STATE(log_prey, log_predators);
OBSERVATION(prey);

INITIAL {
    sample(x->log_prey, normal(0, 0.3));
    sample(x->log_predators, normal(0, 0.3));
}

TRANSITION {
    double prey = exp(x->log_prey);
    double crowding = 0.5 * prey + 0.5 * exp(x->log_predators);
    sample(next->log_prey, normal(x->log_prey + p->growth * (1 - crowding), p->swing_sd));
    sample(next->log_predators, normal(x->log_predators + 0.3 * (prey - 1), p->swing_sd));
}

OBSERVE {
    sample(y->prey, lognormal(x->log_prey, p->count_sd));
}
