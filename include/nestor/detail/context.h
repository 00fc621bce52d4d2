/* What `sample`, `draw` and `factor` do in each mode of running a block. A kernel inlines the block
 * with the mode and the optional pointers as constants, so only one path is compiled. */
#ifndef NESTOR_DETAIL_CONTEXT_H
#define NESTOR_DETAIL_CONTEXT_H

#include "distributions.h"

typedef enum {
    NESTOR_SIMULATE,       /* draw each value */
    NESTOR_SCORE,          /* take each value from `given`, and add its log density */
    NESTOR_CONDITION,      /* SCORE for data; with a stream, draw each missing value */
    NESTOR_FAST_CONDITION, /* CONDITION with no stream, and faster, approximate normal densities */
    NESTOR_FROM_NOISE,     /* compute each value from the standard normal in `given` */
    NESTOR_LIST,           /* take each value from `given`, and only record its distribution */
    NESTOR_LOCATE          /* LIST with no report, for normal fields; see nestor_locate */
} NestorMode;

/* Reasons why a block cannot be used in some mode. */
typedef enum {
    NESTOR_INVALID_DISTRIBUTION,
    NESTOR_USES_FACTOR,
    NESTOR_NOT_NORMAL,
    NESTOR_USES_DRAW,
    NESTOR_NOT_A_FIELD,
    NESTOR_SAMPLED_TWICE,
    NESTOR_FLAW_COUNT
} NestorFlaw;

/* One execution of a `sample` statement. */
typedef struct {
    int line; /* 0 if the field was not sampled */
    NestorDistribution distribution;
    double value;
} NestorSite;

/* What a traced call of a block did. */
typedef struct {
    NestorSite *site;                 /* [field_count] the `sample` of each field */
    int flaw_line[NESTOR_FLAW_COUNT]; /* the line where each flaw first occurred, or 0 */
    NestorDistribution invalid; /* the distribution at flaw_line[NESTOR_INVALID_DISTRIBUTION] */
    int factors;                /* calls of `factor` */
    int unsampled; /* 1 + a field that was left unsampled, giving its datum probability 0; or 0 */
} NestorReport;

/* The hidden argument of a block, through which `sample`, `draw` and `factor` work. */
typedef struct {
    NestorMode mode;
    int field_count;
    double *fields; /* [field_count] what the block sets: x, next or y */
    /* [field_count] SCORE: values, NaN if missing. FROM_NOISE: standard normals. */
    const double *given;
    double *residual; /* [field_count] optional, SCORE: the standardised residual of each normal */
    NestorStream *stream; /* SIMULATE */
    NestorReport *report; /* optional */
    double log_density;   /* SCORE: the sum so far. SIMULATE: NaN after an invalid distribution */
    double dimension; /* SCORE: the number of terms that are densities rather than probabilities */
    double *sampled;  /* [field_count] optional: set to 1 as each field is sampled */
    uint64_t called_factors;  /* a bit for each `factor` in the model that has been called */
    uint64_t nonzero_factors; /* the bits of the factors whose term was not 0 */
} NestorContext;

NESTOR_INLINE NestorContext nestor_context(NestorMode mode, int field_count, double *fields,
                                           const double *given, double *residual,
                                           NestorStream *stream, NestorReport *report,
                                           double log_density) {
    NestorContext context = {mode,   field_count, fields, given, residual, stream,
                             report, log_density, 0,      NULL,  0,        0};
    return context;
}

NESTOR_INLINE void nestor_note_flaw(NestorContext *context, NestorFlaw flaw, int line) {
    if (context->report && !context->report->flaw_line[flaw])
        context->report->flaw_line[flaw] = line;
}

NESTOR_INLINE bool nestor_check_distribution(NestorContext *context,
                                             NestorDistribution distribution, int line) {
    bool valid = nestor_distribution_valid(distribution);
    if (context->report && !valid && !context->report->flaw_line[NESTOR_INVALID_DISTRIBUTION]) {
        context->report->flaw_line[NESTOR_INVALID_DISTRIBUTION] = line;
        context->report->invalid = distribution;
    }
    return valid;
}

/* 0 if the requirement holds, and otherwise NaN. */
NESTOR_INLINE double nestor_require(NestorContext *context, NestorDistribution requirement,
                                    int line) {
    return nestor_check_distribution(context, requirement, line) ? 0 : NAN;
}

/* The index of a field of the block. Any other target gets one that is at least field_count. */
NESTOR_INLINE size_t nestor_field_at(const NestorContext *context, const double *target) {
    return ((uintptr_t)target - (uintptr_t)context->fields) / sizeof(double);
}

/* The value that `sample` will give to the target without drawing it, or else NaN. */
NESTOR_INLINE double nestor_given_value(const NestorContext *context, const double *target) {
    size_t field = nestor_field_at(context, target);
    bool has_values = context->mode != NESTOR_SIMULATE && context->mode != NESTOR_FROM_NOISE;
    return has_values && field < (size_t)context->field_count ? context->given[field] : NAN;
}

/* A uniform draw if `sample` will draw the target, and otherwise -1. */
NESTOR_INLINE double nestor_uniform_if_drawn(NestorContext *context, const double *target) {
    double given = nestor_given_value(context, target);
    bool draws = context->mode == NESTOR_SIMULATE ||
                 (context->mode == NESTOR_CONDITION && context->stream && given != given);
    return draws ? nestor_random_uniform(context->stream) : -1;
}

/* The value of `sample` or `draw` in a mode that cannot produce one. A loop over lanes gets NaN,
 * which is how it detects the problem. A traced call has its report for that, and gets a finite
 * value in the support, which is safe as an index. */
NESTOR_INLINE double nestor_placeholder(const NestorContext *context,
                                        NestorDistribution distribution) {
    NestorSupport support = nestor_traits(distribution).support;
    double small = nestor_clamp(support.discrete ? 0 : 0.5, support.low, support.high);
    return !context->report ? NAN : support.has_low ? small : nestor_traits(distribution).point;
}

/* Traced calls share one copy of the normal sampler, which keeps compilation short. */
NESTOR_NOINLINE double nestor_traced_normal(NestorStream *stream) {
    return nestor_random_normal(stream);
}

/* Draws from the distribution, or returns NaN if it is not valid. A loop-free sampler runs even on
 * invalid arguments, so that simulation vectorises. */
NESTOR_INLINE double nestor_random_if_valid(bool valid, NestorContext *context,
                                            NestorDistribution distribution) {
    bool loop_free = context->stream->single_try || nestor_traits(distribution).loop_free;
    double value = context->report && nestor_is_normal(distribution)
                       ? nestor_from_noise(distribution, nestor_traced_normal(context->stream))
                   : loop_free || valid ? nestor_random(context->stream, distribution)
                                        : NAN;
    context->log_density += valid ? 0 : NAN;
    return valid ? value : NAN;
}

/* Scores a normal value in FAST_CONDITION mode. For the first normal in a block, only the constant
 * is returned: deferred[3] gets {1, residual, sd}, and the caller adds the rest in a second loop.
 * The arguments often come from a long calculation, and two short loops pipeline better than one
 * long one. */
NESTOR_INLINE double nestor_score_normal_deferred(double *deferred, NestorDistribution distribution,
                                                  double value) {
    if (deferred[0] != 0)
        return nestor_fast_normal_log_density(value - distribution.a, distribution.b) -
               NESTOR_LOG_ROOT_TWO_PI;
    deferred[0] = 1;
    deferred[1] = value == value ? value - distribution.a : 0;
    deferred[2] = value == value ? distribution.b : 1;
    return -NESTOR_LOG_ROOT_TWO_PI;
}

NESTOR_INLINE double nestor_score_field(NestorContext *context, size_t field,
                                        NestorDistribution distribution) {
    double value = context->given[field];
    bool fast = context->mode == NESTOR_FAST_CONDITION;
    double log_density = fast && distribution.family == NESTOR_NORMAL
                             ? nestor_score_normal_deferred(context->residual, distribution, value)
                             : nestor_log_density(distribution, value);
    /* Once the density is zero, later distributions may have invalid arguments, and are ignored. */
    log_density = context->log_density != -INFINITY ? log_density : 0;
    context->log_density += value == value ? log_density : 0;
    NestorTraits traits = nestor_traits(distribution);
    context->dimension += traits.support.discrete || traits.degenerate ||
                                  nestor_is_censored_value(distribution, value)
                              ? 0
                              : 1;
    if (!fast && context->residual && nestor_is_normal(distribution))
        context->residual[field] =
            nestor_z_score(distribution.a, distribution.b,
                           distribution.family == NESTOR_LOGNORMAL ? log(value) : value);
    return value;
}

/* The fields of the limits are stored only if they are used, since a wide model records many sites
 * in each call. */
NESTOR_INLINE void nestor_record_site(NestorSite *site, int line, NestorDistribution distribution,
                                      double value) {
    site->line = line;
    site->distribution.family = distribution.family;
    site->distribution.a = distribution.a;
    site->distribution.b = distribution.b;
    site->distribution.c = distribution.c;
    if (nestor_has_limits(distribution))
        site->distribution = distribution;
    site->value = value;
}

/* `sample` in LIST mode. If the field's `residual` is not NaN, the value is computed from that
 * standard normal instead of being taken from `given`. */
NESTOR_INLINE void nestor_list_site(NestorContext *context, size_t field,
                                    NestorDistribution distribution, int line) {
    double noise = context->residual ? context->residual[field] : NAN;
    double from_noise =
        nestor_is_normal(distribution) ? nestor_from_noise(distribution, noise) : NAN;
    double value = noise == noise ? from_noise : context->given[field];
    nestor_record_site(&context->report->site[field], line, distribution, value);
    context->fields[field] = value;
}

/* The rows of `residual` in LOCATE mode. The limits are 0 where there are none. */
enum { NESTOR_MEAN, NESTOR_SD, NESTOR_BASE, NESTOR_LOW, NESTOR_HIGH, NESTOR_LOCATED_ROWS };

/* `sample` in LOCATE mode, which describes a normal or lognormal distribution that may be censored.
 * Any other gets an sd of NaN. */
NESTOR_INLINE void nestor_locate(NestorContext *context, size_t field,
                                 NestorDistribution distribution) {
    double *column = context->residual + field;
    size_t stride = (size_t)context->field_count;
    bool censored = nestor_has_limits(distribution) && distribution.family == NESTOR_CENSORED;
    NestorDistribution base = censored ? nestor_base(distribution) : distribution;
    column[NESTOR_MEAN * stride] = base.a;
    column[NESTOR_SD * stride] = nestor_is_normal(base) ? base.b : NAN;
    column[NESTOR_BASE * stride] = base.family;
    column[NESTOR_LOW * stride] = censored ? distribution.low : 0;
    column[NESTOR_HIGH * stride] = censored ? distribution.high : 0;
    context->fields[field] = context->given[field];
}

/* Implements `sample`. Scoring starts from the same fields as simulation, and writes each value
 * when its `sample` is reached. So a block that reads a field before or after sampling it is scored
 * correctly. */
NESTOR_INLINE void nestor_sample(NestorContext *context, double *target,
                                 NestorDistribution distribution, int line) {
    size_t field = nestor_field_at(context, target);
    bool is_field = field < (size_t)context->field_count;
    if (context->sampled && is_field)
        context->sampled[field] = 1;
    if (context->mode == NESTOR_LIST && is_field) {
        nestor_list_site(context, field, distribution, line);
        return;
    }
    if (context->mode == NESTOR_LOCATE && is_field) {
        nestor_locate(context, field, distribution);
        return;
    }
    bool valid = nestor_check_distribution(context, distribution, line);
    double value = nestor_placeholder(context, distribution);
    bool missing = context->mode == NESTOR_CONDITION && context->stream && is_field &&
                   context->given[field] != context->given[field];
    if (context->mode == NESTOR_SIMULATE || missing)
        value = nestor_random_if_valid(valid, context, distribution);
    else if (!is_field)
        context->log_density = NAN;
    else if (context->mode != NESTOR_FROM_NOISE)
        value = nestor_score_field(context, field, distribution);
    else if (nestor_is_normal(distribution))
        value = valid ? nestor_from_noise(distribution, context->given[field]) : NAN;
    else
        nestor_note_flaw(context, NESTOR_NOT_NORMAL, line);
    *target = value;

    if (!is_field) {
        nestor_note_flaw(context, NESTOR_NOT_A_FIELD, line);
    } else if (context->report) {
        if (context->report->site[field].line)
            nestor_note_flaw(context, NESTOR_SAMPLED_TWICE, line);
        nestor_record_site(&context->report->site[field], line, distribution, value);
    }
}

NESTOR_INLINE double nestor_draw(NestorContext *context, NestorDistribution distribution,
                                 int line) {
    nestor_note_flaw(context, NESTOR_USES_DRAW, line);
    if (context->mode == NESTOR_SIMULATE)
        return nestor_random_if_valid(nestor_check_distribution(context, distribution, line),
                                      context, distribution);
    context->log_density = NAN;
    return nestor_placeholder(context, distribution);
}

NESTOR_INLINE void nestor_factor(NestorContext *context, double log_density, int line, int number) {
    uint64_t bit = (uint64_t)1 << number % 64;
    nestor_note_flaw(context, NESTOR_USES_FACTOR, line);
    context->log_density += log_density;
    context->called_factors |= bit;
    context->nonzero_factors |= log_density != 0 ? bit : 0;
    if (context->report)
        context->report->factors++;
}

typedef struct {
    double n;
    int count;
    const double *rate; /* [count] */
    double dt;
} NestorExits;

NESTOR_INLINE NestorExits nestor_exits(double n, int count, const double *rate, double dt) {
    NestorExits exits = {n, count, rate, dt};
    return exits;
}

/* Euler-multinomial draw: a binomial number of the n individuals leave, and conditional binomials
 * divide them among the exits. */
NESTOR_INLINE void nestor_draw_exits(NestorContext *context, NestorExits exits, double *out,
                                     int line) {
    double total = 0;
    for (int i = 0; i < exits.count; i++) {
        total += exits.rate[i];
        nestor_check_distribution(
            context, nestor_distribution(NESTOR_EXITS, exits.n, exits.rate[i], exits.dt), line);
        context->log_density += exits.rate[i] >= 0 ? 0 : NAN;
    }
    double remaining = nestor_draw(
        context, nestor_distribution_binomial(exits.n, -expm1(-total * exits.dt)), line);
#pragma GCC unroll 8
    for (int i = 0; i < exits.count - 1; i++) {
        /* The sum is recomputed, so that the last exit with a positive rate has probability exactly
         * 1. */
        double remaining_rate = 0;
        for (int j = i; j < exits.count; j++)
            remaining_rate += exits.rate[j];
        double prob = exits.rate[i] / (remaining_rate > 0 ? remaining_rate : 1);
        out[i] = nestor_draw(context, nestor_distribution_binomial(remaining, prob), line);
        remaining -= out[i];
    }
    if (exits.count > 0)
        out[exits.count - 1] = remaining;
}

#endif
