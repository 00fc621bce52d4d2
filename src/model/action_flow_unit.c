/* Has the optimiser prove which blocks may read each element of the action. This unit is compiled
 * at run time, and never run. The answers are the library's imports, which the optimiser drops if
 * nothing depends on them:
 *
 *   nk_impulse_reads_I  IMPULSE may read element I
 *   nk_later_reads_I    RATE, TRANSITION or OBSERVE may read it */
#include "model_shape.h"

#define NK_DECLARE_MARKS(i)                                                                        \
    __attribute__((visibility("default"), const, weak)) double nk_impulse_reads_##i(void),         \
        nk_later_reads_##i(void);
NK_EACH_ELEMENT(NK_DECLARE_MARKS)

#define NK_IMPULSE_READS(i) nk_impulse_reads_##i(),
#define NK_LATER_READS(i) nk_later_reads_##i(),
#define NK_MARK_IMPULSE                                                                            \
    u = (const void *)(double[]) {                                                                 \
        NK_EACH_ELEMENT(NK_IMPULSE_READS)                                                          \
    }
#define NK_MARK_TRANSITION                                                                         \
    u = (const void *)(double[]) {                                                                 \
        NK_EACH_ELEMENT(NK_LATER_READS)                                                            \
    }
#define NK_MARK_RATE NK_MARK_TRANSITION
#define NK_MARK_OBSERVE NK_MARK_TRANSITION
#define NK_MARK_INITIAL
#define NK_MARK_REWARD
#define NK_MARK_DONE

#define NK_COPY(fields) fields
#define NK_ENTRY_OPENING(word) NK_MARK_##word
#define NK_ENTRY_ARGUMENTS(word) NESTOR_##word##_ARGUMENTS(NESTOR_CONTEXT, )
#define NK_ENTRY_DRAW(distribution) nk_opaque_draw(0, distribution)
#define NK_ENTRY_KEEPS(context, value) false
#include "kernel/model/inspection.h"

#define NESTOR_BLOCK NK_INSPECTED_BLOCK

#include "nestor_model/nestor_model.h"
