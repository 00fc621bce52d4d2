/* Measles in London (He, Ionides and King, 2010). Time is in years. */
#include <nestor/model.h>

PARAMS(R0, mu, sigma, gamma, alpha, iota, rho, sse, psi, coh, amp, s0, e0, i0, r0);
STATE(S, E, I, C);
COUNTERS(C);
INPUT(pop, birthrate);
OBSERVATION(cases);

INITIAL {
    double scale = in->pop / (p->s0 + p->e0 + p->i0 + p->r0);
    x->S = nearbyint(scale * p->s0);
    x->E = nearbyint(scale * p->e0);
    x->I = nearbyint(scale * p->i0);
}

static bool in_term(double day) {
    return (day >= 7 && day <= 100) || (day >= 115 && day <= 199) || (day >= 252 && day <= 300) ||
           (day >= 308 && day <= 356);
}

TRANSITION {
    double season = t - floor(t);
    double mixing = in_term(365.25 * season) ? 1 + p->amp * 0.2411 / 0.7589 : 1 - p->amp;
    double noise = draw(gamma(dt / (p->sse * p->sse), 1 / (p->sse * p->sse)));
    double force =
        p->R0 * (p->gamma + p->mu) * mixing * pow(x->I + p->iota, p->alpha) / in->pop * noise / dt;
    double intake = fabs(season - 251 / 365.0) < dt / 2 ? p->coh / dt : 0;
    double born = draw(poisson(dt * (1 - p->coh + intake) * in->birthrate));

    double of_S[2] = {force, p->mu}, of_E[2] = {p->sigma, p->mu}, of_I[2] = {p->gamma, p->mu};
    double from_S[2], from_E[2], from_I[2];
    draw_exits(x->S, 2, of_S, dt, from_S);
    draw_exits(x->E, 2, of_E, dt, from_E);
    draw_exits(x->I, 2, of_I, dt, from_I);
    next->S += born - from_S[0] - from_S[1];
    next->E += from_S[0] - from_E[0] - from_E[1];
    next->I += from_E[0] - from_I[0] - from_I[1];
    next->C += from_I[0];
}

OBSERVE {
    double mean = p->rho * x->C;
    sample(y->cases, rounded_normal(mean, sqrt(mean * (1 - p->rho + p->psi * p->psi * mean))));
}
