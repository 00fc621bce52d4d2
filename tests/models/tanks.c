/* The cascaded tanks benchmark: a pump fills a hidden tank, which drains into one whose level is
 * read. No flow's law is assumed. The pump's gain only sets the hidden level's scale. */
#include <nestor/gp.h>

PARAMS(drain[12], inflow[12], outflow[16], length, leak[3], start, upper_sd, lower_sd, reading_sd);
STATE(upper, lower);
ACTION(u);
OBSERVATION(y);

GP(drain, p->length, 0, 12);
GP(inflow, p->length, 0, 12);
GP(outflow, p->length, 2, 10.5);

INITIAL {
    sample(x->upper, normal(p->start, 0.1));
    sample(x->lower, normal(5, 1));
}

TRANSITION {
    double drained = p->leak[0] * x->upper + drain(p, x->upper);
    double gained = p->leak[1] * x->upper + inflow(p, x->upper);
    double lost = p->leak[2] * x->lower + outflow(p, x->lower);
    sample(next->upper, normal(x->upper + 0.1 * u->u - drained, p->upper_sd));
    sample(next->lower, normal(x->lower + gained - lost, p->lower_sd));
}

OBSERVE {
    sample(y->y, normal(fmin(x->lower, 10), p->reading_sd));
}
