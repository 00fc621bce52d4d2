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
    bool logarithm[NK_WIDEST]; /* whether the law is lognormal */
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
        response->logarithm[i] = site->line && site->law.family == NESTOR_LOGNORMAL;
        if (site->line && !nestor_is_normal(site->law))
            trace.report.flaw_line[NESTOR_NOT_NORMAL] = site->line;
        bool needed = call.block != NK_OBSERVE || (scored && nestor_finite(question->given[i]));
        if (needed && !trace.report.flaw_line[NESTOR_INVALID_LAW] &&
            !nestor_finite(response->mean[i]) && !trace.report.flaw_line[NESTOR_NOT_NORMAL])
            return nk_raise(question->fault, NK_FAULT_NOT_FINITE, &call, &trace, i);
    }
    return nk_samples_fields_once(question->fault, &call, &trace) &&
           (!scored || nk_lacks_flaw(question->fault, NESTOR_USES_FACTOR, &call, &trace)) &&
           nk_samples_data(question->fault, &call, &trace) &&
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
NESTOR_INLINE double nk_state_step(const NkQuestion *question, const double *covariance,
                                   int field) {
    double sd = nk_belief_sd(covariance, field);
    return sd > 0 ? 1e-3 * sd + 1e-7 * fabs(question->scene.state[field]) : 0;
}

NESTOR_INLINE bool nk_state_slopes(NkQuestion *question, const double *covariance, double *slope) {
    for (int j = 0; j < NK_N; j++)
        if (!nk_differentiate(question, &question->scene.state[j],
                              nk_state_step(question, covariance, j), slope, j))
            return false;
    return true;
}

/* Calls of TRANSITION that are made side by side, and are not watched. */
enum { NK_MOVE_PROBES = 4 };

/* Probes 2j and 2j + 1 are either side of field j, and probe 2 NK_N shakes all the noise. */
NESTOR_INLINE double nk_shake(int field) {
    return 1e-2 / (1 + 0.618034 * field / NK_WIDEST);
}

/* Sets moved[NK_N][NK_MOVE_PROBES] for the probes from `first`. False if any is not finite. */
NESTOR_OUTLINE bool nk_probe_move(const NkQuestion *question, const double *step, int first,
                                  double *moved) {
    const NkScene shared = question->scene;
    const NkParameters parameters = *question->call.parameters;
    NK_MODEL_LANES (lane, NK_MOVE_PROBES) {
        double probe = first + lane;
        NkScene scene = shared;
        double fields[NK_WIDEST];
        double noise[NK_WIDEST];
#pragma GCC unroll 16
        for (int j = 0; j < NK_N; j++) {
            scene.state[j] +=
                step[j] * ((probe == 2 * j ? 1.0 : 0.0) - (probe == 2 * j + 1 ? 1.0 : 0.0));
            noise[j] = probe == 2 * NK_N ? nk_shake(j) : 0;
        }
        NestorContext context =
            nestor_context(NESTOR_DRIVE, NK_N, fields, noise, NULL, NULL, NULL, 0);
        nk_call_block(NK_TRANSITION, &context, &scene, &parameters);
#pragma GCC unroll 16
        for (int i = 0; i < NK_N; i++)
            moved[i * NK_MOVE_PROBES + lane] = fields[i] + 0 * context.log_density;
    }
    bool sound = true;
    for (int i = 0; i < NK_N * NK_MOVE_PROBES; i++)
        sound = sound && nestor_finite(moved[i]);
    return sound;
}

/* Most often a field's noise reaches that field alone, and as its law says. Sets slope[NK_N][NK_N]
 * so, and returns whether the shaken probe bears that out. */
NESTOR_INLINE bool nk_own_noise(const NkResponse *centre, const double *shaken, double *slope) {
    for (int i = 0; i < NK_N; i++) {
        double own = centre->sd[i] * (centre->logarithm[i] ? centre->mean[i] : 1);
        double shift = centre->logarithm[i] ? centre->sd[i] * nk_shake(i) : 0;
        double change =
            own * nk_shake(i) * (1 + shift * (0.5 + shift * (1 / 6.0 + shift * (1 / 24.0))));
        if (!(fabs(*NK_ROW(shaken, i, NK_MOVE_PROBES) - centre->mean[i] - change) <=
              1e-9 * fabs(change) + 16 * DBL_EPSILON * fabs(centre->mean[i])))
            return false;
        for (int j = 0; j < NK_N; j++)
            slope[i * NK_N + j] = i == j ? own : 0;
    }
    return true;
}

/* Of a move, whose question holds noise[NK_N] of zeros. A probe that fails is made again, watched.
 */
NESTOR_INLINE bool nk_move_slopes(NkQuestion *question, const NkResponse *centre,
                                  const double *covariance, double *noise, double *slope,
                                  double *noise_slope) {
    double step[NK_WIDEST];
    double moved[NK_WIDEST * NK_MOVE_PROBES];
    for (int j = 0; j < NK_N; j++)
        step[j] = nk_state_step(question, covariance, j);
    bool probed = question->call.block == NK_TRANSITION;
    for (int first = 0; probed && first <= 2 * NK_N; first += NK_MOVE_PROBES) {
        probed = nk_probe_move(question, step, first, moved);
        for (int j = first / 2; j < NK_N && 2 * j < first + NK_MOVE_PROBES; j++) {
            double span =
                (question->scene.state[j] + step[j]) - (question->scene.state[j] - step[j]);
            for (int i = 0; i < NK_N; i++) {
                const double *pair = NK_ROW(moved, i, NK_MOVE_PROBES) + (2 * j - first);
                slope[i * NK_N + j] = step[j] == 0 ? 0 : (pair[0] - pair[1]) / span;
            }
        }
    }
    if (probed && nk_own_noise(centre, moved + 2 * NK_N % NK_MOVE_PROBES, noise_slope))
        return true;
    bool sound = probed || nk_state_slopes(question, covariance, slope);
    for (int j = 0; sound && j < NK_N; j++)
        sound = nk_differentiate(question, noise + j, centre->sd[j] > 0 ? 1e-2 : 0, noise_slope, j);
    return sound;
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
    question.call.scene = &asked->scene;
    for (int i = 0; i < nk_field_count(asked->call.block); i++) {
        double change = nk_dot(NK_ROW(slope, i, NK_N), shift, NK_N) +
                        (noise_slope ? nk_dot(NK_ROW(noise_slope, i, NK_N), noise, NK_N) : 0);
        double slack = 1e-6 * (fabs(change) + centre->sd[i]) + 1e-8 * fabs(centre->mean[i]);
        if (!(fabs(response.mean[i] - centre->mean[i] - change) > slack) &&
            !(fabs(response.sd[i] - centre->sd[i]) > 1e-9 * centre->sd[i]))
            continue;
        /* The fault names a field only if the cause is that it is lognormal. */
        if (nk_record(asked->fault, NK_FAULT_NOT_LINEAR, &question.call, NULL, -1) && noise_slope &&
            centre->logarithm[i])
            asked->fault->field = i;
        return false;
    }
    return true;
}

#endif
