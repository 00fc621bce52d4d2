/* The list of kernels that a back end must run. An entry X(name, Args, tasks, lanes, teams) says
 * that nk_name(args, task) is called for each task in [0, tasks). Each call is made by a team that
 * shares out `lanes` loop iterations, and at most `teams` teams run at once. A kernel with one lane
 * needs a team of one. lanes.h defines teams and lanes. */
#ifndef NK_CATALOGUE_H
#define NK_CATALOGUE_H

#include "kernel/filter/batch_args.h"
#include "kernel/linalg/fixed_point.h"
#include "kernel/lookahead/lookahead_args.h"
#include "kernel/model/model_args.h"
#include "kernel/network/actions.h"
#include "kernel/network/adam.h"
#include "kernel/network/inputs.h"
#include "kernel/network/network.h"
#include "kernel/network/pooling.h"
#include "kernel/network/transport.h"
#include "kernel/particles/island_kernels.h"
#include "kernel/particles/packing.h"
#include "kernel/pde/scan_args.h"

/* As a number of teams: no limit. */
#define NK_ANY 0x7FFFFFFF
/* The arguments of every kernel that is compiled with a model begin with an NkModelArgs. */
#define NK_MODEL_ARGS ((const NkModelArgs *)args)
#define NK_TRAJECTORIES (NK_MODEL_ARGS->batch.rows)
#define NK_ISLANDS (args->batch.rows / args->batch.island_size)

/* Kernels for design and control, where a task is a trajectory. Each group in NK_MODEL_KERNELS is
 * compiled at run time with the user's model, if the problem needs it. */
#define NK_EPISODE_KERNELS(X) X(episode_advance, NkEpisodeArgs, NK_TRAJECTORIES, 1, NK_ANY)

#define NK_BOUNDS_KERNELS(X)                                                                       \
    X(episode_bounds, NkBoundsArgs, NK_TRAJECTORIES, args->particles, args->scratch.teams)
#define NK_DESIGN_KERNELS(X)                                                                       \
    X(design_start, NkInnerFilterArgs, NK_TRAJECTORIES, args->particles, args->scratch.teams)      \
    X(design_simulate, NkInnerFilterArgs, NK_TRAJECTORIES, args->particles / NK_VECTOR, NK_ANY)    \
    X(design_learn, NkInnerFilterArgs, NK_TRAJECTORIES, args->particles, args->scratch.teams)
#define NK_LINEAR_KERNELS(X)                                                                       \
    X(linear_step, NkInnerFilterArgs, NK_TRAJECTORIES, args->particles, args->scratch.teams)
#define NK_BELIEF_KERNELS(X)                                                                       \
    X(belief_step, NkInnerFilterArgs, NK_TRAJECTORIES, args->particles, args->scratch.teams)
#define NK_POSTERIOR_KERNELS(X)                                                                    \
    X(posterior_step, NkPosteriorArgs, NK_TRAJECTORIES, args->filter.particles,                    \
      args->filter.scratch.teams)
#define NK_DESIGN_LOOKAHEAD_KERNELS(X)                                                             \
    X(design_lookahead, NkDesignLookaheadArgs, NK_TRAJECTORIES, args->sample, args->scratch.teams)
#define NK_CONTROL_LOOKAHEAD_KERNELS(X)                                                            \
    X(control_lookahead, NkControlLookaheadArgs, NK_TRAJECTORIES, args->plans, args->teams)

/* Kernels for inference on data, where a task is a particle set: one filter or one island. */
#define NK_FILTERS (args->model.batch.rows)
#define NK_BOOTSTRAP_KERNELS(X)                                                                    \
    X(filter_audit, NkFilterBatchArgs, NK_FILTERS, 1, NK_ANY)                                      \
    X(bootstrap_filter, NkFilterBatchArgs, NK_FILTERS, args->size, args->teams)                    \
    X(pack_particles, NkTransferArgs, args->count, args->size, args->teams)                        \
    X(unpack_particles, NkTransferArgs, args->count, args->size, NK_ANY)
#define NK_PER_PARTICLE_KERNELS(X)                                                                 \
    X(exact_likelihood, NkFilterBatchArgs, NK_FILTERS, args->size, args->teams)                    \
    X(perturbed_filter, NkFilterBatchArgs, NK_FILTERS, args->size, args->teams)
#define NK_BACKWARD_KERNELS(X)                                                                     \
    X(conditional_filter, NkFilterBatchArgs, NK_FILTERS, args->size, args->teams)                  \
    X(backward_pass, NkFilterBatchArgs, NK_FILTERS, args->size, args->teams)                       \
    X(path_density, NkFilterBatchArgs, NK_FILTERS * args->parameter_sets, args->paths, NK_ANY)
#define NK_KALMAN_KERNELS(X)                                                                       \
    X(kalman_filter, NkFilterBatchArgs, NK_FILTERS, 1, args->teams)                                \
    X(kalman_smooth, NkFilterBatchArgs, NK_FILTERS, 1, args->teams)                                \
    X(kalman_draw, NkFilterBatchArgs, NK_FILTERS, 1, args->teams)

#define NK_ENSEMBLE_KERNELS(X)                                                                     \
    X(ensemble_forecast, NkFilterBatchArgs, NK_FILTERS, args->size, args->teams)                   \
    X(ensemble_analysis, NkFilterBatchArgs, NK_FILTERS, args->size, args->teams)                   \
    X(ensemble_sensitivity, NkFilterBatchArgs, NK_FILTERS, args->size, args->teams)

/* The kernels of kernel/filter/cpu_only/, which are not compiled for a GPU. */
#define NK_CPU_ONLY(X, name) X(name, NkFilterBatchArgs, NK_FILTERS, 1, args->teams)
#define NK_GUIDED_KERNELS(X) NK_CPU_ONLY(X, guided_filter)
#define NK_TWISTED_KERNELS(X) NK_CPU_ONLY(X, twisted_filter) NK_CPU_ONLY(X, twist_targets)
#define NK_RAO_BLACKWELL_KERNELS(X) NK_CPU_ONLY(X, rao_blackwell_filter)
#define NK_NESTED_KERNELS(X) NK_CPU_ONLY(X, nested_filter) NK_CPU_ONLY(X, divide_conquer_filter)
#define NK_COUPLED_KERNELS(X) NK_CPU_ONLY(X, coupled_filter)
#define NK_UNBIASED_KERNELS(X) NK_CPU_ONLY(X, unbiased_smoother)
#define NK_RESIDUAL_KERNELS(X) NK_CPU_ONLY(X, path_residuals)
#define NK_CPU_ONLY_KERNELS(X)                                                                     \
    NK_GUIDED_KERNELS(X)                                                                           \
    NK_TWISTED_KERNELS(X)                                                                          \
    NK_RAO_BLACKWELL_KERNELS(X)                                                                    \
    NK_NESTED_KERNELS(X) NK_COUPLED_KERNELS(X) NK_UNBIASED_KERNELS(X) NK_RESIDUAL_KERNELS(X)

#define NK_MODEL_KERNELS(X)                                                                        \
    NK_EPISODE_KERNELS(X)                                                                          \
    NK_BOUNDS_KERNELS(X)                                                                           \
    NK_DESIGN_KERNELS(X)                                                                           \
    NK_LINEAR_KERNELS(X)                                                                           \
    NK_BELIEF_KERNELS(X)                                                                           \
    NK_POSTERIOR_KERNELS(X)                                                                        \
    NK_DESIGN_LOOKAHEAD_KERNELS(X)                                                                 \
    NK_CONTROL_LOOKAHEAD_KERNELS(X)                                                                \
    NK_BOOTSTRAP_KERNELS(X)                                                                        \
    NK_PER_PARTICLE_KERNELS(X)                                                                     \
    NK_BACKWARD_KERNELS(X)                                                                         \
    NK_KALMAN_KERNELS(X)                                                                           \
    NK_ENSEMBLE_KERNELS(X)                                                                         \
    NK_CPU_ONLY_KERNELS(X)

/* Kernels that do not depend on the model. */
#define NK_FIXED_KERNELS(X)                                                                        \
    X(weight_statistics, NkWeightStatisticsArgs, NK_ISLANDS, args->batch.island_size, NK_ANY)      \
    X(resample_island, NkResampleArgs, NK_ISLANDS, args->batch.island_size, NK_ANY)                \
    X(copy_ancestors, NkCopyAncestorsArgs, args->rows, args->bytes / sizeof(uint32_t), NK_ANY)     \
    X(pack_rows, NkPackArgs, args->count, args->bytes / sizeof(uint32_t), NK_ANY)                  \
    X(credit, NkCreditArgs, NK_ISLANDS, args->batch.island_size, NK_ANY)                           \
    X(read_inputs, NkInputArgs, args->count, args->rows, NK_ANY)                                   \
    X(pool, NkPoolArgs, args->rows, args->particles, NK_ANY)                                       \
    X(act, NkActArgs, nk_chunks(args->batch.rows) * args->paths.action_size, NK_CHUNK, NK_ANY)     \
    X(action_gradient, NkActionGradientArgs, args->steps, args->rows, NK_ANY)                      \
    X(dense_forward, NkDenseArgs, args->rows, args->width, NK_ANY)                                 \
    X(rectifier_backward, NkDenseArgs, args->rows, args->width, NK_ANY)                            \
    X(gru_forward, NkGruArgs, args->rows, args->width, NK_ANY)                                     \
    X(gru_backward, NkGruArgs, args->rows, args->width, NK_ANY)                                    \
    X(sum_rows, NkSumRowsArgs, nk_strips(args->width) * args->matrices, args->rows, NK_ANY)        \
    X(transpose, NkTransposeArgs, args->rows, args->columns, NK_ANY)                               \
    X(resample_backward, NkResampleBackwardArgs, args->rows / args->island_size, args->width,      \
      NK_ANY)                                                                                      \
    X(transport_sample, NkTransportArgs, args->rows, args->observation_size + args->fields,        \
      NK_ANY)                                                                                      \
    X(transport_apply, NkTransportArgs, args->rows, args->fields, NK_ANY)                          \
    X(transport_gradient, NkTransportArgs, args->rows, args->fields, NK_ANY)                       \
    X(transport_adam, NkAdamArgs, nk_chunks(args->count), NK_CHUNK, NK_ANY)                        \
    X(widen, NkWidenArgs, nk_chunks(args->count), NK_CHUNK, NK_ANY)                                \
    X(column_maxima, NkColumnArgs, nk_chunks(args->columns), NK_CHUNK, NK_ANY)                     \
    X(column_totals, NkColumnArgs, nk_chunks(args->columns), NK_CHUNK, NK_ANY)

/* The PDE solver's scan kernels, which do not depend on the model either. A GPU compiles them as a
 * separate unit. */
#define NK_SCAN_KERNELS(X)                                                                         \
    X(scan_step, NkScanStepArgs, args->tasks.count, args->tasks.size, args->tasks.teams)           \
    X(scan_join, NkScanJoinArgs, args->tasks.count, args->tasks.size, args->tasks.teams)

#define NK_KERNELS(X) NK_MODEL_KERNELS(X) NK_FIXED_KERNELS(X) NK_SCAN_KERNELS(X)

#endif
