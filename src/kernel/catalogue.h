/* Every kernel that a back end must run, with the type of its arguments. */
#ifndef NK_CATALOGUE_H
#define NK_CATALOGUE_H

#include "kernel/acting.h"
#include "kernel/model_args.h"
#include "kernel/network.h"
#include "kernel/population.h"

/* Compiled at run time, with the user's model. */
#define NK_MODEL_KERNELS(X)                                                                        \
    X(episode_advance, NkEpisodeArgs)                                                              \
    X(episode_bounds, NkBoundsArgs)                                                                \
    X(design_start, NkDesignArgs)                                                                  \
    X(design_advance, NkDesignArgs)                                                                \
    X(design_learn, NkDesignArgs)

/* The same for every model. */
#define NK_FIXED_KERNELS(X)                                                                        \
    X(resample, NkResampleArgs)                                                                    \
    X(inherit, NkInheritArgs)                                                                      \
    X(credit, NkCreditArgs)                                                                        \
    X(read_inputs, NkInputArgs)                                                                    \
    X(act, NkActArgs)                                                                              \
    X(action_gradient, NkActionGradientArgs)                                                       \
    X(dense_forward, NkDenseArgs)                                                                  \
    X(dense_backward, NkDenseArgs)                                                                 \
    X(gru_forward, NkGruArgs)                                                                      \
    X(gru_backward, NkGruArgs)                                                                     \
    X(transpose, NkTransposeArgs)                                                                  \
    X(fold, NkFoldArgs)

#endif
