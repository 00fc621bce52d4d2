/* Lorenz's convection cell, read by two sensors that saturate and now and then misfire. Their
 * readings can be simulated, but have no density that a filter could use. lorenz63.csv is from
 * `nestor simulate`, which keeps the true state beside the readings. */
#include <nestor/model.h>

PARAMS(process_sd, reading_sd);
STATE(flow, contrast, distortion);
OBSERVATION(flow_reading, distortion_reading);

INITIAL {
    sample(x->flow, normal(0, 8));
    sample(x->contrast, normal(0, 8));
    sample(x->distortion, normal(25, 8));
}

TRANSITION {
    double sd = p->process_sd * sqrt(dt);
    double heating = x->flow * (28 - x->distortion) - x->contrast;
    double mixing = x->flow * x->contrast - 8.0 / 3 * x->distortion;
    sample(next->flow, normal(x->flow + dt * 10 * (x->contrast - x->flow), sd));
    sample(next->contrast, normal(x->contrast + dt * heating, sd));
    sample(next->distortion, normal(x->distortion + dt * mixing, sd));
}

OBSERVE {
    double first = x->flow + draw(student_t(4, 0, p->reading_sd));
    double second = x->distortion + draw(student_t(4, 0, p->reading_sd));
    y->flow_reading = 15 * tanh(first / 15);
    y->distortion_reading = 40 * tanh(second / 40);
}
