/* Simulates independent episodes, each with true parameters that are hidden from the policy. */
#ifndef SMC_DECIDE_EPISODES_H
#define SMC_DECIDE_EPISODES_H

#include "comm/islands.h"
#include "smc/decide/lookahead.h"

/* Episodes are grouped in islands only so that their bits do not depend on the ranks. */
enum { EPISODES_PER_ISLAND = 32 };

/* How the actions are chosen. */
typedef struct {
    NkActionMode mode;
    const Policy *policy;               /* NULL for a random baseline, or for lookahead */
    const LookaheadSettings *lookahead; /* NULL unless lookahead chooses */
    const double *design;               /* [horizon][actions] for NK_ACT_GIVEN */
} ActionRule;

/* One worker's episodes. The arrays of `args` are on the device. */
typedef struct {
    const Backend *backend;
    NkActionMode mode;
    Actor actor;
    InnerFilter *policy_filter; /* NULL unless the policy reads a belief */
    Lookahead *lookahead;       /* NULL unless it chooses the actions */
    NkEpisodeArgs args;
} Episodes;

/* Returns one Episodes for each worker. With `audit`, each step is also checked to have a
 * density. */
Episodes *episodes_create(Memory *memory, const Problem *problem, ActionRule rule, int workers,
                          int max_rows, bool audit);

/* Allocates the device arrays of NkEpisodeArgs, except those of its model and reward
 * accumulator. */
NkEpisodeArgs episode_args_create(Memory *memory, const Problem *problem, int max_rows);

/* Adds the arrays that later steps read to the population, so that resampling copies them. */
void episode_args_add_fields(const NkEpisodeArgs *args, const Problem *problem,
                             Population *population);

void episodes_run(Episodes *episodes, NkBatch batch);

/* Like islands_batch, but cut short so that there are only `count` episodes in all. */
NkBatch episodes_batch(const Islands *islands, int batch, NkBatch base, int count);

/* A host copy of a batch's episodes, laid out as in NkPaths and NkEpisodeArgs. */
typedef struct {
    int max_rows, rows;
    NkPaths paths;
    double *parameters, *hidden, *reward;
} HostEpisodes;

HostEpisodes host_episodes_create(Memory *memory, const Problem *problem, int max_rows);

/* Copies as many of the batch's episodes as fit. */
void host_episodes_download(HostEpisodes *host, const Problem *problem, const Episodes *episodes);

double host_episodes_time(const HostEpisodes *host, const Problem *problem, int row, int step);

/* The true value of every parameter in one episode. */
const double *host_episodes_true_parameters(const HostEpisodes *host, const Problem *problem,
                                            int row);

#endif
