/* The translation unit that is compiled at run time: the kernels, their loops over a batch, and
 * last the user's model. It is not part of the program itself. */
#include "kernel/episode.h"
#if NK_CAN_LEARN
#include "kernel/bounds.h"
#include "kernel/design.h"
#endif

#define NK_CPU_KERNEL(name, Args)                                                                  \
    __attribute__((visibility("default"))) void nk_cpu_##name(const void *arguments) {             \
        const Args *args = (const Args *)arguments;                                                \
        const NkModelArgs *model = &args->model;                                                   \
        for (int row = 0; row < model->batch.rows && model->fault->kind == NK_NO_FAULT; row++)     \
            nk_##name(args, row);                                                                  \
    }

NK_CPU_KERNEL(episode_advance, NkEpisodeArgs)
#if NK_CAN_LEARN
NK_CPU_KERNEL(episode_bounds, NkBoundsArgs)
NK_CPU_KERNEL(design_start, NkDesignArgs)
NK_CPU_KERNEL(design_advance, NkDesignArgs)
NK_CPU_KERNEL(design_learn, NkDesignArgs)
#endif

/* These libm functions have no vector form. */
#define fmin(a, b) nestor_min(a, b)
#define fmax(a, b) nestor_max(a, b)

#include "nestor_model/nestor_model.h"
