/* A hidden state with draws, a counter and a reward: it can be simulated, and no more. */
#include <nestor/model.h>

PARAMS(beta, gamma);
STATE(susceptible, infected, cases, clock);
COUNTERS(cases, clock);
OBSERVATION(reports, elapsed);

INITIAL {
    x->susceptible = 990;
    x->infected = 10;
}

TRANSITION {
    double rates[] = {p->beta * x->infected / 1000};
    double caught[1];
    draw_exits(x->susceptible, 1, rates, dt, caught);
    double recovered = draw(binomial(x->infected, 1 - exp(-p->gamma * dt)));
    next->susceptible -= caught[0];
    next->infected += caught[0] - recovered;
    next->cases += caught[0];
    next->clock += dt;
}

OBSERVE {
    sample(y->reports, binomial(x->cases, 0.5));
    if (t < 20)
        y->elapsed = x->clock;
}

REWARD {
    return last ? -x->infected : 0;
}
