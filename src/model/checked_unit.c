/* A copy of the model's blocks in which the compiler checks every index. It is compiled at run time
 * if the model computes an index. It runs beside the real blocks (kernel/model/watched_blocks.h),
 * on copies of their fields, so it changes no result. The host calls this copy of DERIVE. */
#include "kernel/model/watch.h"

#include <nestor/detail/context.h>

/* What -fsanitize passes to its handlers, as in GCC's libsanitizer/ubsan/ubsan_handlers.h. */
typedef struct {
    uint16_t kind, info;
    char name[];
} NkCheckedType;

typedef struct {
    const char *file;
    uint32_t line, column;
    const NkCheckedType *array, *index;
} NkCheck;

void nk_bad_index(const NkCheck *check,
                  uintptr_t index) __asm__("__ubsan_handle_out_of_bounds_abort");
void nk_bad_index(const NkCheck *check, uintptr_t index) {
    enum { TYPE_INFO_INT = 5 << 1 | 1 }; /* signed, and 2^5 bits wide */
    long number = check->index->info == TYPE_INFO_INT ? (int)index : (long)index;
    nk_trap((NkTrap){NK_BAD_INDEX, check->file, (int)check->line, check->array->name, number});
}

void nk_bad_pointer(const NkCheck *check) __asm__("__ubsan_handle_type_mismatch_v1_abort");
void nk_bad_pointer(const NkCheck *check) {
    nk_trap((NkTrap){NK_BAD_POINTER, check->file, (int)check->line, NULL, 0});
}

#define NK_COPY(fields) ((__typeof__(*(fields))[]){*(fields)})
#define NK_ENTRY_OPENING(word)
#define NK_ENTRY_ARGUMENTS(word) NESTOR_##word##_ARGUMENTS(NESTOR_CONTEXT, NK_COPY)
#define NK_ENTRY_DRAW(distribution) nk_host.draw(distribution)
#define NK_ENTRY_KEEPS(context, value) ((context)->mode == NESTOR_CONDITION && (value) == (value))
#include "kernel/model/inspection.h"

#define NESTOR_BLOCK NK_INSPECTED_BLOCK
#define NESTOR_DERIVE_LINKAGE NK_EXPORTED

#include "nestor_model/nestor_model.h"
