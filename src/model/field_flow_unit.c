/* Has the optimiser prove what OBSERVE does with each element of the observation, so that a block
 * that may loop or index need not be called on trial values. This unit is compiled at run time, and
 * never run. The answers are the library's imports, which the optimiser drops if nothing depends on
 * them:
 *
 *   nk_assigns_I   element I may be changed other than by `sample`
 *   nk_controls_I  its initial value may reach an index, or the condition of a loop
 *   nk_reads_I     its initial value may reach either, or a distribution or a `factor` */
#include "model_shape.h"

static volatile double nk_sink;

#define NK_COPY(fields)                                                                            \
    __builtin_memcpy((double[NK_OBSERVATION_SIZE]){0}, fields, sizeof(double[NK_OBSERVATION_SIZE]))
#define NK_ENTRY_OPENING(word)
#define NK_ENTRY_ARGUMENTS(word) NESTOR_##word##_ARGUMENTS(NULL, NK_COPY)
#define NK_ENTRY_DRAW(distribution) (nk_sink = nk_opaque_draw(0, distribution))
#define NK_ENTRY_KEEPS(context, value) ((context)->mode == NESTOR_CONDITION)
#include "kernel/model/inspection.h"

#define NK_DECLARE_MARKS(i)                                                                        \
    NK_EXPORTED __attribute__((const, weak)) double nk_assigns_##i(void);                          \
    NK_EXPORTED __attribute__((const, weak)) double nk_controls_##i(void);                         \
    NK_EXPORTED __attribute__((const, weak)) double nk_reads_##i(void);
NK_EACH_ELEMENT(NK_DECLARE_MARKS)

NESTOR_INLINE NestorContext nk_context_with_mode(NestorMode mode) {
    return (NestorContext){.mode = mode};
}

NESTOR_INLINE void nk_use_density(const NestorContext *context) {
    nk_sink = context->log_density;
}

#define NK_LOCAL_FIELDS(y) ((void *)nk_fields)
#define NK_MARK_CONTROL(i) nk_controls_##i(),
#define NK_MARK_READ(i) nk_reads_##i(),
#define NK_OPAQUE_VALUE(i) nk_opaque(i, 0, 0, 0),
#define NK_MARK_IF_CHANGED(i)                                                                      \
    if (nestor_bits(nk_fields[i]) != nestor_bits(nk_opaque(i, 0, 0, 0)))                           \
        nk_sink = nk_assigns_##i();

/* In nk_find_assignments, `sample` leaves a field's value alone, as it does when scoring data. */
#define NK_BLOCK_OBSERVE(word)                                                                     \
    NESTOR_INLINE NESTOR_OBSERVE_AS(nk_body_OBSERVE);                                              \
    NK_EXPORTED __attribute__((__flatten__)) NESTOR_OBSERVE_AS(nk_find_assignments) {              \
        double nk_fields[] = {NK_EACH_ELEMENT(NK_OPAQUE_VALUE)};                                   \
        NestorContext nk_context = nk_context_with_mode(NESTOR_CONDITION);                         \
        nk_body_OBSERVE(NESTOR_OBSERVE_ARGUMENTS(&nk_context, NK_LOCAL_FIELDS));                   \
        NK_EACH_ELEMENT(NK_MARK_IF_CHANGED)                                                        \
    }                                                                                              \
    NK_EXPORTED __attribute__((__flatten__)) NESTOR_OBSERVE_AS(nk_find_reads) {                    \
        double nk_fields[] = {NK_EACH_ELEMENT(NK_MARK_READ)};                                      \
        NestorContext nk_context = nk_context_with_mode(NESTOR_SIMULATE);                          \
        nk_body_OBSERVE(NESTOR_OBSERVE_ARGUMENTS(&nk_context, NK_LOCAL_FIELDS));                   \
        nk_use_density(&nk_context);                                                               \
    }                                                                                              \
    NK_EXPORTED __attribute__((__flatten__)) NESTOR_OBSERVE_AS(nk_find_controls) {                 \
        double nk_fields[] = {NK_EACH_ELEMENT(NK_MARK_CONTROL)};                                   \
        nk_body_OBSERVE(NESTOR_OBSERVE_ARGUMENTS(NULL, NK_LOCAL_FIELDS));                          \
    }                                                                                              \
    NK_INSPECTED_BLOCK(word)
#define NK_BLOCK_INITIAL(word) NESTOR_INITIAL_SIGNATURE
#define NK_BLOCK_TRANSITION(word) NESTOR_TRANSITION_SIGNATURE
#define NK_BLOCK_IMPULSE(word) NESTOR_IMPULSE_SIGNATURE
#define NK_BLOCK_RATE(word) NESTOR_RATE_SIGNATURE
#define NK_BLOCK_REWARD(word) NESTOR_REWARD_SIGNATURE
#define NK_BLOCK_DONE(word) NESTOR_DONE_SIGNATURE
#define NESTOR_BLOCK(word) NK_BLOCK_##word(word)

#include "nestor_model/nestor_model.h"
