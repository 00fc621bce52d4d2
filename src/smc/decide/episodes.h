/* Episodes as they would really happen: the parameters are drawn once, and stay hidden. */
#ifndef SMC_DECIDE_EPISODES_H
#define SMC_DECIDE_EPISODES_H

#include "comm/islands.h"
#include "smc/decide/inner_filter.h"

/* Episodes are independent, and go in islands only so that their bits do not depend on ranks. */
enum { EPISODES_PER_ISLAND = 32 };

/* How the actions are chosen. */
typedef struct {
    NkActing acting;
    const Policy *policy; /* NULL for the random ones */
} Chooser;

/* One worker's episodes. The arrays of `args` are on the device. */
typedef struct {
    const Backend *backend;
    NkActing acting;
    Actor actor;
    InnerFilter *sight; /* the policy's own, or NULL */
    NkEpisodeArgs args;
} Episodes;

/* One for each of `workers`. With `audit`, each step is also shown to have a density. */
Episodes *episodes_create(Memory *memory, const Problem *problem, Chooser chooser, int workers,
                          int most_rows, bool audit);

/* The arrays of episodes, but for the model's and the ledger. */
NkEpisodeArgs episode_arrays(Memory *memory, const Problem *problem, int most_rows);

/* Has resampling copy what later steps read of them. */
void episode_arrays_carry(const NkEpisodeArgs *args, const Problem *problem,
                          Population *population);

void episodes_run(Episodes *episodes, NkBatch batch);

/* The batch's share of the first `count` episodes. */
NkBatch episodes_batch(const Islands *islands, int batch, NkBatch base, int count);

/* A batch's episodes on the host, laid out as in NkPaths and NkEpisodeArgs. */
typedef struct {
    int most_rows, rows;
    NkPaths paths;
    double *parameters, *hidden, *reward;
} EpisodeRecord;

EpisodeRecord episode_record_create(Memory *memory, const Problem *problem, int most_rows);

/* Copies as many of the batch's episodes as fit. */
void episode_record_fill(EpisodeRecord *record, const Problem *problem, const Episodes *episodes);

double episode_record_time(const EpisodeRecord *record, const Problem *problem, int row, int step);

/* The true value of every parameter in one episode. */
const double *episode_record_truth(const EpisodeRecord *record, const Problem *problem, int row);

#endif
