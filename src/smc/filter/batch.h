/* Swarms (see kernel/filter/batch_args.h), dealt out over ranks and workers. */
#ifndef SMC_FILTER_BATCH_H
#define SMC_FILTER_BATCH_H

#include "base/statistics.h"
#include "smc/filter/inference.h"
#include "smc/resumable.h"

typedef struct {
    int count, size;
    bool kalman;         /* each is a normal belief, and `size` is unused */
    int more_rows;       /* for each particle, after its state */
    int stretch, sample; /* for sketches, if the stretch is above 0 */
    int depth, paths;    /* for a history, if the depth is */
    int probes;          /* the most that densities are wanted for */
    bool keeps_path, walks;
    size_t memo, more_scratch; /* lengths for each swarm, and for each team */
} FilterBatchShape;

typedef struct FilterBatch {
    Inference *inference;
    Islands islands;        /* a swarm counts as an island of one */
    NkFilterBatchArgs args; /* for all of this rank's. Methods set its options */
    /* On the host, for all ranks' swarms. */
    double *parameters;       /* [count][args.probes][parameters] */
    NkRandomKey *cue;         /* [count] */
    NkFilterStatus *standing; /* [count] */
    /* As many, that kernels for the CPU may take with these; or NULL. */
    struct FilterBatch *partner;
} FilterBatch;

FilterBatch *filter_batch_create(Memory *memory, Inference *inference, FilterBatchShape shape);

/* These are not collective, and reach the device at filter_batch_upload. */
void filter_batch_place(const FilterBatch *filters, int swarm, int probe, const double *position);
void filter_batch_name(const FilterBatch *filters, uint32_t round, int first);
void filter_batch_upload(const FilterBatch *filters);

/* Not collective. Runs a kernel on rows [first, end) of this rank's swarms. One that takes a
 * single row, and moves nothing on, is given an empty stretch that starts there. */
void filter_batch_run(const FilterBatch *filters, Kernel kernel, int first, int end);

/* Fetches the standings. Fails if the model cannot be used, or if it is to be strict and has met a
 * NaN; other setbacks are noted. */
Status filter_batch_gather_status(const FilterBatch *filters);

/* As that left them. Not collective. */
Sample filter_batch_log_likelihoods(const FilterBatch *filters);
bool filter_batch_any_lost(const FilterBatch *filters);

/* Fetches device[this rank's swarms][length] into all[count][length], on every rank. */
void filter_batch_fetch(const FilterBatch *filters, const double *device, size_t length,
                        double *all);

/* The reverse, which is not collective. */
void filter_batch_put(const FilterBatch *filters, const double *device, size_t length,
                      const double *all);

/* For each swarm, the weighted mean [width] and then the covariance [width][width] of so many of
 * the rows that follow the state, from row `first` of them. */
void filter_batch_moments(const FilterBatch *filters, int first, int width, double *all);

/* Has a course keep an array of the device's, which has `length` for each swarm. */
void filter_batch_keep(const FilterBatch *filters, Resumable *resumable, const char *name,
                       void *device, size_t length);

/* Draws each swarm's paths, after that kernel has gone forward over the whole record. */
Status filter_batch_draw_paths(const FilterBatch *filters, Kernel forward);

/* Gives each swarm a path for conditional sweeps to start from, by filters as large as it takes. */
Status filter_batch_first_paths(const FilterBatch *filters);

/* density[count][args.probes][args.paths] = log p(path, data) at the probes' places. */
Status filter_batch_score_paths(const FilterBatch *filters, double *density);

#endif
