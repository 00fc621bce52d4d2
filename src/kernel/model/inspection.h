/* Compiles a model's blocks for static analysis, with no kernels and with stubs for the samplers,
 * which is quick. The unit that includes this file defines:
 *
 *   NK_COPY(fields)                 a pointer to a local copy of a struct
 *   NK_ENTRY_OPENING(word)          the first statement of nk_entry_word
 *   NK_ENTRY_ARGUMENTS(word)        what nk_entry_word passes to the block
 *   NK_ENTRY_DRAW(distribution)     a draw, for a block that was given a context
 *   NK_ENTRY_KEEPS(context, value)  whether `sample` leaves this value in its field
 *
 * Each block is also compiled as nk_effects_word, which discards its results. The optimiser reduces
 * that function to the size of nk_effects_NONE unless the block may have a side effect: an endless
 * loop, a call to the C library, or a failed check. */
#ifndef NK_MODEL_INSPECTION_H
#define NK_MODEL_INSPECTION_H

#include "kernel/model/watch_args.h"

#include <nestor/detail/context.h>

#define NK_INSPECTED_BLOCK(word)                                                                   \
    NESTOR_INLINE NESTOR_##word##_AS(nk_body_##word);                                              \
    NK_EXPORTED NESTOR_##word##_AS(nk_entry_##word) {                                              \
        NK_ENTRY_OPENING(word);                                                                    \
        return nk_body_##word(NK_ENTRY_ARGUMENTS(word));                                           \
    }                                                                                              \
    NK_EXPORTED __attribute__((__flatten__)) NESTOR_##word##_AS(*nk_effects_##word) {              \
        nk_body_##word(NESTOR_##word##_ARGUMENTS(NULL, NK_COPY));                                  \
        return NULL;                                                                               \
    }                                                                                              \
    NESTOR_INLINE NESTOR_##word##_AS(nk_body_##word)

NK_EXPORTED void *nk_effects_NONE(void) {
    return NULL;
}

/* A value about which the optimiser knows nothing. */
static __attribute__((const, noipa, unused)) double nk_opaque(int kind, double a, double b,
                                                              double c) {
    return kind + a + b + c;
}

/* A value that depends on every argument of the distribution. */
NESTOR_INLINE double nk_opaque_draw(int kind, NestorDistribution distribution) {
    return nk_opaque(kind, distribution.a, distribution.b,
                     nestor_has_limits(distribution)
                         ? nk_opaque(kind, distribution.c, distribution.low, distribution.high)
                         : distribution.c);
}

/* A call that the optimiser cannot remove is an error, which model/warnings.c words. */
void nk_limits_out_of_order(void) __attribute__((error("")));

NESTOR_INLINE double nk_stub_draw(NestorContext *context, NestorDistribution distribution,
                                  int line) {
    bool out_of_order = distribution.low >= distribution.high;
    if (__builtin_constant_p(out_of_order) && out_of_order)
        nk_limits_out_of_order();
    return context ? NK_ENTRY_DRAW(distribution) : nk_opaque_draw(line, distribution);
}

NESTOR_INLINE void nk_stub_sample(NestorContext *context, double *target,
                                  NestorDistribution distribution, int line) {
    double value = nk_stub_draw(context, distribution, line);
    *target = context && NK_ENTRY_KEEPS(context, *target) ? *target : value;
}

NESTOR_INLINE void nk_stub_factor(NestorContext *context, double log_density, int line,
                                  int number) {
    (void)line, (void)number;
    if (context)
        context->log_density += log_density;
}

NESTOR_INLINE void nk_stub_exits(NestorContext *context, NestorExits exits, double *out, int line) {
    for (int i = 0; i < exits.count; i++) {
        NestorDistribution distribution =
            nestor_distribution_binomial(exits.n, -expm1(-exits.rate[i] * exits.dt));
        out[i] = nk_stub_draw(context, distribution, line);
        exits.n -= out[i];
    }
}

#define nestor_require(context, requirement, line)                                                 \
    ((void)(context), 0 * nk_opaque_draw(line, requirement))
#define nestor_given_value(context, target) 0
#define nestor_uniform_if_drawn(context, target)                                                   \
    nk_stub_draw(context, nestor_distribution_uniform(0, 1), 0)
#define nestor_draw nk_stub_draw
#define nestor_sample nk_stub_sample
#define nestor_factor nk_stub_factor
#define nestor_draw_exits nk_stub_exits

#endif
