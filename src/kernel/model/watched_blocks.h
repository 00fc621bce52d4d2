/* Wraps the user's blocks, so that crashes and endless loops can be located. It is included just
 * before the model on the CPU.
 *
 * A watched call records its start and end in its thread's NkWatch, and may first run the block's
 * bounds-checked copy (model/checked_unit.c). That would stop a loop from vectorising, so whether a
 * call is watched is decided at compile time, from these flags in model_shape.h:
 *
 *   NK_LOOPS_word    the block might not return, and so could not vectorise anyway
 *   NK_INDEXES_word  the compiler cannot prove that the block's indices are in range
 *
 * Traced calls, which take one particle at a time, are always watched. */
#ifndef NK_MODEL_WATCHED_BLOCKS_H
#define NK_MODEL_WATCHED_BLOCKS_H

#include "kernel/model/watch.h"

#include <nestor/detail/context.h>

/* NK_SCALAR is set for a model that is known not to vectorise. */
#ifndef NK_SCALAR
#define NK_SCALAR 0
#endif

/* A thread bounds-checks its first calls, and then one in every NK_CHECK_INTERVAL. The interval is
 * prime, so that the checks visit every particle and every block. */
enum { NK_FIRST_CHECKS = 1 << 16, NK_CHECK_INTERVAL = 1021 };

/* The context of blocks that have none. In the other blocks, the parameter of the same name shadows
 * it. */
static NestorContext *const nestor_randomness_belongs_in_a_block NESTOR_UNUSED = NULL;

NESTOR_INLINE bool nk_is_traced(const NestorContext *context) {
    return context && context->report && context->mode != NESTOR_LIST;
}

/* Declared const, so that the call is hoisted out of loops. */
static __attribute__((const, noipa, unused)) NkWatch *nk_thread_watch(void) {
    return nk_host.watch();
}

NESTOR_INLINE NkWatch *nk_enter_block(const NestorContext *context, bool loops, bool indexes,
                                      const char *block, int line) {
    if (!loops && !nk_is_traced(context) && !(indexes && (NK_SCALAR || !context)))
        return NULL;
    NkWatch *watch = nk_thread_watch();
    watch->calls++;
    watch->line = line;
    watch->block = block;
    return watch;
}

NESTOR_INLINE void nk_leave_block(NkWatch *const *watch) {
    if (*watch)
        (*watch)->block = NULL;
}

/* Whether to run the bounds-checked copy for this call. Linearisation calls blocks at states that
 * the model may never reach, so its calls are not checked. */
NESTOR_INLINE bool nk_check_is_due(NkWatch *watch, const NestorContext *context) {
    if (!watch || (context && (context->mode == NESTOR_LIST || context->mode == NESTOR_FROM_NOISE)))
        return false;
    unsigned long count = watch->checkable[nk_is_traced(context)]++;
    return __builtin_expect(count < NK_FIRST_CHECKS || count % NK_CHECK_INTERVAL == 0, 0);
}

/* The context for the bounds-checked copy. With data, the fields of OBSERVE keep their data;
 * everything else is simulated. The copy gets a separate context, since the optimiser could not
 * track the real one once its address had escaped. */
NESTOR_INLINE NestorContext nk_checked_context(const char *block, const NestorContext *context) {
    bool has_data = context->mode == NESTOR_CONDITION || context->mode == NESTOR_FAST_CONDITION;
    bool keeps_data = has_data && __builtin_strcmp(block, "OBSERVE") == 0;
    return (NestorContext){.mode = keeps_data ? NESTOR_CONDITION : NESTOR_SIMULATE};
}

#undef NESTOR_BLOCK
#define NESTOR_BLOCK(word)                                                                         \
    NESTOR_INLINE NESTOR_##word##_AS(nk_body_##word);                                              \
    NK_EXPORTED NESTOR_##word##_AS((*nk_checked_##word));                                          \
    NESTOR_##word##_SIGNATURE {                                                                    \
        NestorContext *nk_context = nestor_randomness_belongs_in_a_block;                          \
        NkWatch *nk_watch __attribute__((__cleanup__(nk_leave_block))) =                           \
            nk_enter_block(nk_context, NK_LOOPS_##word, NK_INDEXES_##word, #word, __LINE__);       \
        if (NK_INDEXES_##word && nk_check_is_due(nk_watch, nk_context))                            \
            nk_checked_##word(NESTOR_##word##_ARGUMENTS(                                           \
                (NestorContext[]){nk_checked_context(#word, nk_context)}, ));                      \
        return nk_body_##word(NESTOR_##word##_ARGUMENTS(nk_context, ));                            \
    }                                                                                              \
    NESTOR_INLINE NESTOR_##word##_AS(nk_body_##word)

#endif
