/* Two links, with a mass at the end of each and a torque at each joint. The second angle is
 * measured from the first link, and both are 0 hanging down. The explicit Euler step adds energy,
 * so this is a benchmark in discrete time rather than a faithful machine. */
#include <nestor/model.h>

PARAMS(mass[2], length[2]);
STATE(angle[2], spin[2]);
ACTION(torque[2]);

static const double gravity = 9.81;

INITIAL {
    for (int i = 0; i < 2; i++)
        x->angle[i] = x->spin[i] = 0;
}

TRANSITION {
    double both = p->mass[0] + p->mass[1];
    double coupling = p->mass[1] * p->length[0] * p->length[1];
    double outer = p->mass[1] * p->length[1] * p->length[1];
    double cross = outer + coupling * cos(x->angle[1]);
    double inner = both * p->length[0] * p->length[0] + outer + 2 * coupling * cos(x->angle[1]);

    double swing = coupling * sin(x->angle[1]);
    double outer_weight = gravity * p->mass[1] * p->length[1] * sin(x->angle[0] + x->angle[1]);
    double inner_weight = gravity * both * p->length[0] * sin(x->angle[0]) + outer_weight;
    double first = u->torque[0] - 0.1 * x->spin[0] - inner_weight +
                   swing * (2 * x->spin[0] + x->spin[1]) * x->spin[1];
    double second =
        u->torque[1] - 0.1 * x->spin[1] - outer_weight - swing * x->spin[0] * x->spin[0];

    double inverse = 1 / (inner * outer - cross * cross);
    double acceleration[2] = {(outer * first - cross * second) * inverse,
                              (inner * second - cross * first) * inverse};
    for (int i = 0; i < 2; i++) {
        next->angle[i] = x->angle[i] + dt * x->spin[i];
        sample(next->spin[i], normal(x->spin[i] + dt * acceleration[i], 0.1 * sqrt(dt)));
    }
}
