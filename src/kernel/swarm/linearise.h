/* A block as an affine function of the state and of its normal noise, by central differences. For
 * a team of one. */
#ifndef NK_LINEARISE_H
#define NK_LINEARISE_H

#include "kernel/algebra.h"
#include "kernel/swarm/swarm.h"

/* Of one call. For a move, `mean` is the next state. For OBSERVE, it and `sd` are the arguments of
 * each field's law, and so are those of the logarithm of a lognormal one. */
typedef struct {
    double mean[NK_WIDEST], sd[NK_WIDEST];
    bool logarithm[NK_WIDEST];
} NkResponse;

typedef struct {
    NkCall call;
    NkScene scene;
    NestorMode mode;
    const double *given; /* the noise, or with NESTOR_CONDITION the data */
    NkFault *fault;
} NkQuestion;

/* False after a fault. */
NESTOR_OUTLINE bool nk_respond(const NkQuestion *question, NkResponse *response) {
    NkCall call = {question->call.block, question->call.step, &question->scene,
                   question->call.parameters};
    bool scored = question->mode == NESTOR_CONDITION;
    NkTrace trace;
    if (scored)
        nk_trace_data(&call, NULL, question->given, &trace);
    else
        nk_trace_noise(&call, question->given, &trace);
    for (int i = 0; i < nk_field_count(call.block); i++) {
        const NestorSite *site = &trace.site[i];
        bool by_law = site->line && call.block == NK_OBSERVE;
        response->mean[i] = by_law ? site->law.a : trace.fields[i];
        response->sd[i] = site->line ? site->law.b : 0;
        response->logarithm[i] = by_law && site->law.family == NESTOR_LOGNORMAL;
        if (site->line && !nestor_is_normal(site->law))
            trace.report.flaw_line[NESTOR_NOT_NORMAL] = site->line;
        bool needed = call.block != NK_OBSERVE || (scored && nestor_finite(question->given[i]));
        if (needed && !trace.report.flaw_line[NESTOR_INVALID_LAW] &&
            !nestor_finite(response->mean[i]) && !trace.report.flaw_line[NESTOR_NOT_NORMAL])
            return nk_raise(question->fault, NK_FAULT_NOT_FINITE, &call, &trace, i);
    }
    return nk_samples_fields_once(question->fault, &call, &trace) &&
           nk_lacks_flaw(question->fault, NESTOR_NOT_NORMAL, &call, &trace) &&
           nk_lacks_flaw(question->fault, NESTOR_INVALID_LAW, &call, &trace);
}

/* Column `column` of slope[fields][NK_N]: the response to *place, which the question holds. */
NESTOR_OUTLINE bool nk_differentiate(const NkQuestion *question, double *place, double step,
                                     double *slope, int column) {
    NkResponse above;
    NkResponse below;
    double centre = *place;
    double high = centre + step;
    double low = centre - step;
    *place = high;
    bool sound = step == 0 || nk_respond(question, &above);
    *place = low;
    sound = sound && (step == 0 || nk_respond(question, &below));
    *place = centre;
    for (int i = 0; sound && i < nk_field_count(question->call.block); i++)
        slope[i * NK_N + column] = step == 0 ? 0 : (above.mean[i] - below.mean[i]) / (high - low);
    return sound;
}

NESTOR_INLINE double nk_belief_sd(const double *covariance, int field) {
    return sqrt(nestor_max(NK_ROW(covariance, field, NK_N)[field], 0));
}

/* A field that is known exactly needs no slope. */
NESTOR_INLINE bool nk_state_slopes(NkQuestion *question, const double *covariance, double *slope) {
    for (int j = 0; j < NK_N; j++) {
        double sd = nk_belief_sd(covariance, j);
        double *place = &question->scene.state[j];
        if (!nk_differentiate(question, place, sd > 0 ? 1e-3 * sd + 1e-7 * fabs(*place) : 0, slope,
                              j))
            return false;
    }
    return true;
}

/* Tries a point a few sds away. `noise_slope` is NULL for OBSERVE. */
NESTOR_OUTLINE bool nk_require_linear(const NkQuestion *asked, const NkResponse *centre,
                                      const double *covariance, const double *slope,
                                      const double *noise_slope) {
    NkQuestion question = *asked;
    NkResponse response;
    NestorStream stream = nk_quick_stream((uint64_t)asked->call.step << 8, 0);
    double shift[NK_WIDEST];
    double noise[NK_WIDEST];
    for (int j = 0; j < NK_N; j++) {
        shift[j] = 6 * (nestor_random_unit(&stream) - 0.5) * nk_belief_sd(covariance, j);
        noise[j] = 6 * (nestor_random_unit(&stream) - 0.5);
        question.scene.state[j] += shift[j];
    }
    question.given = noise_slope ? noise : asked->given;
    question.fault = NULL;
    if (!nk_respond(&question, &response))
        return true; /* it has only overflowed, or else other rows will tell */
    bool linear = true;
    for (int i = 0; linear && i < nk_field_count(asked->call.block); i++) {
        double change = nk_dot(NK_ROW(slope, i, NK_N), shift, NK_N) +
                        (noise_slope ? nk_dot(NK_ROW(noise_slope, i, NK_N), noise, NK_N) : 0);
        double slack = 1e-6 * (fabs(change) + centre->sd[i]) + 1e-8 * fabs(centre->mean[i]);
        linear = !(fabs(response.mean[i] - centre->mean[i] - change) > slack) &&
                 !(fabs(response.sd[i] - centre->sd[i]) > 1e-9 * centre->sd[i]);
    }
    question.call.scene = &asked->scene;
    return linear || nk_raise(asked->fault, NK_FAULT_NOT_LINEAR, &question.call, NULL, -1);
}

#endif
