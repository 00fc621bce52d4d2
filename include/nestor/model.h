/* The language of a Nestor model, which docs/models.md describes. Names that start with nestor_ or
 * nk_, in upper or lower case, are reserved. */
#ifndef NESTOR_MODEL_H
#define NESTOR_MODEL_H

#include "detail/context.h"
#include "detail/vectors.h"
#include "detail/words.h"

struct nestor_STATE;
struct nestor_ACTION;
struct nestor_OBSERVATION;
struct nestor_INPUT;

#define STATE(...) NESTOR_DECLARE(STATE, __VA_ARGS__)
#define ACTION(...) NESTOR_DECLARE(ACTION, __VA_ARGS__)
#define OBSERVATION(...) NESTOR_DECLARE(OBSERVATION, __VA_ARGS__)
#define INPUT(...) NESTOR_DECLARE(INPUT, __VA_ARGS__)
#define COUNTERS(...) NESTOR_DECLARE(COUNTERS, __VA_ARGS__)

/* A PDE has a RATE too, with other arguments. */
#define NESTOR_IF_PDE(...)

/* The context's name doubles as the compiler's error message when a helper function uses
 * `sample`. */
#define NESTOR_CONTEXT nestor_randomness_belongs_in_a_block
#define NESTOR_COMMON_INPUTS                                                                       \
    NESTOR_READS(PARAMS, p), NESTOR_READS(INPUT, in), double t NESTOR_UNUSED

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared names
#define NESTOR_INITIAL_AS(name)                                                                    \
    void name(NestorContext *NESTOR_CONTEXT NESTOR_UNUSED, struct nestor_STATE *x NESTOR_UNUSED,   \
              NESTOR_COMMON_INPUTS)
#define NESTOR_IMPULSE_AS(name)                                                                    \
    void name(struct nestor_STATE *next NESTOR_UNUSED, NESTOR_READS(STATE, x),                     \
              NESTOR_READS(ACTION, u), NESTOR_COMMON_INPUTS)
#define NESTOR_RATE_AS(name)                                                                       \
    void name(struct nestor_STATE *rate NESTOR_UNUSED, NESTOR_READS(STATE, x),                     \
              NESTOR_READS(ACTION, u), NESTOR_COMMON_INPUTS)
#define NESTOR_TRANSITION_AS(name)                                                                 \
    void name(NestorContext *NESTOR_CONTEXT NESTOR_UNUSED,                                         \
              struct nestor_STATE *next NESTOR_UNUSED, NESTOR_READS(STATE, x),                     \
              NESTOR_READS(ACTION, u), NESTOR_COMMON_INPUTS, double dt NESTOR_UNUSED)
#define NESTOR_OBSERVE_AS(name)                                                                    \
    void name(NestorContext *NESTOR_CONTEXT NESTOR_UNUSED,                                         \
              struct nestor_OBSERVATION *y NESTOR_UNUSED, NESTOR_READS(STATE, x),                  \
              NESTOR_READS(ACTION, u), NESTOR_COMMON_INPUTS)
#define NESTOR_REWARD_AS(name)                                                                     \
    double name(NESTOR_READS(STATE, x), NESTOR_READS(ACTION, u), NESTOR_COMMON_INPUTS,             \
                bool last NESTOR_UNUSED)
#define NESTOR_DONE_AS(name)                                                                       \
    bool name(NESTOR_READS(STATE, x), NESTOR_READS(ACTION, u), NESTOR_COMMON_INPUTS,               \
              bool last NESTOR_UNUSED)
// NOLINTEND(bugprone-macro-parentheses)

#define NESTOR_INITIAL_ARGUMENTS(context, SET) context, SET(x), p, in, t
#define NESTOR_IMPULSE_ARGUMENTS(context, SET) SET(next), x, u, p, in, t
#define NESTOR_RATE_ARGUMENTS(context, SET) SET(rate), x, u, p, in, t
#define NESTOR_TRANSITION_ARGUMENTS(context, SET) context, SET(next), x, u, p, in, t, dt
#define NESTOR_OBSERVE_ARGUMENTS(context, SET) context, SET(y), x, u, p, in, t
#define NESTOR_REWARD_ARGUMENTS(context, SET) x, u, p, in, t, last
#define NESTOR_DONE_ARGUMENTS NESTOR_REWARD_ARGUMENTS

#define NESTOR_INITIAL_SIGNATURE NESTOR_INLINE NESTOR_INITIAL_AS(nestor_initial)
#define NESTOR_IMPULSE_SIGNATURE NESTOR_INLINE NESTOR_IMPULSE_AS(nestor_impulse)
#define NESTOR_RATE_SIGNATURE NESTOR_INLINE NESTOR_RATE_AS(nestor_rate)
#define NESTOR_TRANSITION_SIGNATURE NESTOR_INLINE NESTOR_TRANSITION_AS(nestor_transition)
#define NESTOR_OBSERVE_SIGNATURE NESTOR_INLINE NESTOR_OBSERVE_AS(nestor_observe)
#define NESTOR_REWARD_SIGNATURE NESTOR_INLINE NESTOR_REWARD_AS(nestor_reward)
#define NESTOR_DONE_SIGNATURE NESTOR_INLINE NESTOR_DONE_AS(nestor_done)

#define INITIAL NESTOR_BLOCK(INITIAL)
#define IMPULSE NESTOR_BLOCK(IMPULSE)
#define RATE NESTOR_BLOCK(RATE)
#define TRANSITION NESTOR_BLOCK(TRANSITION)
#define OBSERVE NESTOR_BLOCK(OBSERVE)
#define REWARD NESTOR_BLOCK(REWARD)
#define DONE NESTOR_BLOCK(DONE)

/* Pasting a prefix onto the distribution's name leaves `gamma` and `beta` free as field names. The
 * name also chooses how it is sampled: for one that takes arrays, its prefixed form expands to two
 * arguments, of which the second then takes the place of the usual macro. */
#define sample(field, distribution)                                                                \
    NESTOR_SECOND(NESTOR_SAMPLER_##distribution, NESTOR_SAMPLE, )                                  \
    (field, nestor_distribution_##distribution)
#define draw(distribution)                                                                         \
    NESTOR_SECOND(NESTOR_DRAWER_##distribution, nestor_draw_scalar, )                              \
    (NESTOR_CONTEXT, __LINE__, nestor_distribution_##distribution)
#define factor(log_density)                                                                        \
    nestor_factor(NESTOR_CONTEXT, (log_density), NESTOR_FACTOR_LINE, __COUNTER__)
#define draw_exits(n, k, rates, dt, out)                                                           \
    nestor_draw_exits(NESTOR_CONTEXT, nestor_exits(n, k, rates, dt), (out), __LINE__)

#define NESTOR_SECOND(...) NESTOR_SECOND_OF(__VA_ARGS__)
#define NESTOR_SECOND_OF(first, second, ...) second
#define NESTOR_DRAWER_categorical(...) , NESTOR_DRAW_CATEGORICAL
#define NESTOR_SAMPLER_categorical(...) , NESTOR_SAMPLE_CATEGORICAL
#define NESTOR_SAMPLER_multinomial(...) , NESTOR_SAMPLE_MULTINOMIAL
#define NESTOR_SAMPLER_dirichlet(...) , NESTOR_SAMPLE_DIRICHLET
#define NESTOR_SAMPLER_multi_normal(...) , NESTOR_SAMPLE_MULTI_NORMAL
#define nestor_distribution_categorical(...) __VA_ARGS__
#define nestor_distribution_multinomial(...) __VA_ARGS__
#define nestor_distribution_dirichlet(...) __VA_ARGS__
#define nestor_distribution_multi_normal(...) __VA_ARGS__

#define NESTOR_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define NESTOR_SAMPLE(field, ...) nestor_sample(NESTOR_CONTEXT, &(field), __VA_ARGS__, __LINE__)

/* The first compilation pass refuses an array of the wrong size. A pointer has no size to check. */
#ifndef NESTOR_REFUSE_SIZE_IF
#define NESTOR_REFUSE_SIZE_IF(condition) ((void)0)
#endif
#define NESTOR_CHECK_SIZE(is_wrong, bytes, ...)                                                    \
    NESTOR_REFUSE_SIZE_IF(sizeof(__VA_ARGS__) != sizeof(void *) && sizeof(__VA_ARGS__)             \
                                                                       is_wrong(bytes))
#define NESTOR_CHECK_CATEGORIES(count, ...)                                                        \
    NESTOR_CHECK_SIZE(<, (size_t)(count) * sizeof(double), __VA_ARGS__)
#define NESTOR_CHECK_WEIGHTS(field, n, ...) NESTOR_CHECK_SIZE(!=, sizeof(field), __VA_ARGS__)

#define NESTOR_DRAW_CATEGORICAL(context, line, ...)                                                \
    (NESTOR_CHECK_CATEGORIES(__VA_ARGS__), nestor_draw_categorical(context, line, __VA_ARGS__))
#define NESTOR_SAMPLE_CATEGORICAL(field, ...)                                                      \
    (NESTOR_CHECK_CATEGORIES(__VA_ARGS__),                                                         \
     nestor_sample_categorical(NESTOR_CONTEXT, &(field), __LINE__, __VA_ARGS__))
#define NESTOR_SAMPLE_MULTINOMIAL(field, ...)                                                      \
    (NESTOR_CHECK_WEIGHTS(field, __VA_ARGS__),                                                     \
     nestor_sample_multinomial(NESTOR_CONTEXT, field, NESTOR_LENGTH(field), __LINE__,              \
                               __VA_ARGS__))
#define NESTOR_SAMPLE_DIRICHLET(field, ...)                                                        \
    (NESTOR_CHECK_SIZE(!=, sizeof(field), __VA_ARGS__),                                            \
     nestor_sample_dirichlet(NESTOR_CONTEXT, field, NESTOR_LENGTH(field), __LINE__, __VA_ARGS__))
#define NESTOR_SAMPLE_MULTI_NORMAL(field, ...)                                                     \
    do {                                                                                           \
        NESTOR_CHECK_SIZE(!=, sizeof(field), ((void)__VA_ARGS__)[0]);                              \
        double nestor_work[NESTOR_LENGTH(field) * (NESTOR_LENGTH(field) + 1)] = {0};               \
        nestor_sample_multi_normal(NESTOR_CONTEXT, field, NESTOR_LENGTH(field), nestor_work,       \
                                   __LINE__, __VA_ARGS__);                                         \
    } while (0)

#endif
