/* The words of a Nestor model. docs/models.md is their manual.
 * Names that start with nestor_ or nk_, in any case, are reserved. */
#ifndef NESTOR_MODEL_H
#define NESTOR_MODEL_H

#include "detail/context.h"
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

/* The context's name is what the compiler prints when a helper function uses `sample`. */
#define NESTOR_CONTEXT nestor_randomness_belongs_in_a_block
#define NESTOR_ALWAYS_SEEN NESTOR_SEES(PARAMS, p), NESTOR_SEES(INPUT, in), double t NESTOR_UNUSED

#define NESTOR_INITIAL_SIGNATURE                                                                   \
    NESTOR_INLINE void nestor_initial(NestorContext *NESTOR_CONTEXT NESTOR_UNUSED,                 \
                                      struct nestor_STATE *x NESTOR_UNUSED, NESTOR_ALWAYS_SEEN)
#define NESTOR_TRANSITION_SIGNATURE                                                                \
    NESTOR_INLINE void nestor_transition(NestorContext *NESTOR_CONTEXT NESTOR_UNUSED,              \
                                         struct nestor_STATE *next NESTOR_UNUSED,                  \
                                         NESTOR_SEES(STATE, x), NESTOR_SEES(ACTION, u),            \
                                         NESTOR_ALWAYS_SEEN, double dt NESTOR_UNUSED)
#define NESTOR_OBSERVE_SIGNATURE                                                                   \
    NESTOR_INLINE void nestor_observe(                                                             \
        NestorContext *NESTOR_CONTEXT NESTOR_UNUSED, struct nestor_OBSERVATION *y NESTOR_UNUSED,   \
        NESTOR_SEES(STATE, x), NESTOR_SEES(ACTION, u), NESTOR_ALWAYS_SEEN)
#define NESTOR_REWARD_SIGNATURE                                                                    \
    NESTOR_INLINE double nestor_reward(NESTOR_SEES(STATE, x), NESTOR_SEES(ACTION, u),              \
                                       NESTOR_ALWAYS_SEEN, bool last NESTOR_UNUSED)

#define INITIAL NESTOR_DESCRIBE_BLOCK(INITIAL) NESTOR_INITIAL_SIGNATURE
#define TRANSITION NESTOR_DESCRIBE_BLOCK(TRANSITION) NESTOR_TRANSITION_SIGNATURE
#define OBSERVE NESTOR_DESCRIBE_BLOCK(OBSERVE) NESTOR_OBSERVE_SIGNATURE
#define REWARD NESTOR_DESCRIBE_BLOCK(REWARD) NESTOR_REWARD_SIGNATURE

/* Pasting a prefix onto the distribution leaves `gamma` and `beta` free as field names. */
#define sample(field, law) nestor_sample(NESTOR_CONTEXT, &(field), nestor_law_##law, __LINE__)
#define draw(law) nestor_draw(NESTOR_CONTEXT, nestor_law_##law, __LINE__)
#define factor(log_density) nestor_factor(NESTOR_CONTEXT, (log_density), __LINE__)
#define draw_exits(n, k, rates, dt, out)                                                           \
    nestor_draw_exits(NESTOR_CONTEXT, nestor_exits(n, k, rates, dt), (out), __LINE__)

#endif
