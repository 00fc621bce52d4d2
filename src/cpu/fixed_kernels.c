/* Loops the kernels that do not depend on the model over a batch. */
#include "cpu/fixed_kernels.h"

#include <string.h>

/* One binary serves every node: the loader picks the widest version that the CPU can run. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12
#define FOR_EVERY_CPU __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FOR_EVERY_CPU
#endif

/* The arguments are copied, so that the compiler knows that no store changes them. */
#define KERNEL_OVER(name, Args, count, body)                                                       \
    FOR_EVERY_CPU void cpu_##name(const void *arguments) {                                         \
        const Args args = *(const Args *)arguments;                                                \
        for (int index = 0; index < (count); index++)                                              \
            body(&args, index);                                                                    \
    }

static inline void inherit_row(const NkInheritArgs *args, int row) {
    char *data = args->data;
    if (args->ancestor[row] != row)
        memcpy(NK_ROW(data, row, args->bytes), NK_ROW(data, args->ancestor[row], args->bytes),
               args->bytes);
}

KERNEL_OVER(resample, NkResampleArgs, args.batch.rows / args.batch.island_size, nk_resample_island)
KERNEL_OVER(inherit, NkInheritArgs, args.rows, inherit_row)
KERNEL_OVER(credit, NkCreditArgs, args.batch.rows / args.batch.island_size, nk_credit_island)
KERNEL_OVER(read_inputs, NkInputArgs, nk_input_count(args.paths.seen_size, args.paths.action_size),
            nk_read_input)
KERNEL_OVER(act, NkActArgs, args.paths.action_size, nk_act)
KERNEL_OVER(action_gradient, NkActionGradientArgs, args.action_size, nk_action_gradient)
KERNEL_OVER(dense_forward, NkDenseArgs, args.rows, nk_dense_forward)
KERNEL_OVER(dense_backward, NkDenseArgs, args.rows, nk_dense_backward)
KERNEL_OVER(gru_forward, NkGruArgs, args.rows, nk_gru_forward)
KERNEL_OVER(gru_backward, NkGruArgs, args.rows, nk_gru_backward)
KERNEL_OVER(transpose, NkTransposeArgs, args.rows, nk_transpose)
KERNEL_OVER(fold, NkFoldArgs, args.rows, nk_fold)
