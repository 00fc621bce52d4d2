/* The translation unit that is compiled at run time for a model: the kernels, their loops over
 * tasks, and last the user's model. It is not linked into the program. */
#include "model_shape.h"

#include "kernel/compiled.h"

#define NK_CPU_KERNEL(name, Args, tasks, ...)                                                      \
    __attribute__((visibility("default"))) void nk_cpu_##name(const void *arguments) {             \
        const Args *args = (const Args *)arguments;                                                \
        for (int task = 0; task < (tasks) && !nk_is_claimed(&NK_MODEL_ARGS->fault->kind); task++)  \
            nk_##name(args, task);                                                                 \
    }

NK_WANTED_KERNELS(NK_CPU_KERNEL)

#include "kernel/model/inline_math.h"
#include "kernel/model/watched_blocks.h"

/* GCC unrolls a nest of loops only after it has tried to vectorise the loop around them. */
#ifdef NK_UNROLLS_MODEL
#define for _Pragma("GCC unroll 32") for
#endif

#include "nestor_model/nestor_model.h"
