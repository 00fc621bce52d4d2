/* A batch of filters (see kernel/filter/batch_args.h), distributed over ranks and workers. */
#ifndef SMC_FILTER_BATCH_H
#define SMC_FILTER_BATCH_H

#include "base/statistics.h"
#include "smc/filter/inference.h"
#include "smc/resumable.h"

/* What a batch must allocate. */
typedef struct {
    int count, size;
    bool kalman;                   /* each filter is a normal distribution, and `size` is unused */
    int extra_rows;                /* for each particle, after its state */
    int block_length, sample_size; /* for step summaries; none if block_length is 0 */
    int depth, paths;              /* for a history; none if depth is 0 */
    int parameter_sets;            /* the maximum under which paths will be scored */
    bool keeps_path, random_walk;
    size_t workspace_length, extra_scratch; /* for each filter, and for each team */
} FilterBatchShape;

typedef struct FilterBatch {
    Inference *inference;
    Islands islands;        /* each filter counts as an island of size one */
    NkFilterBatchArgs args; /* for all of this rank's filters; methods set its options */
    /* On the host, for the filters of all ranks. */
    double *parameters;     /* [count][args.parameter_sets][parameters] */
    NkRandomKey *key;       /* [count] */
    NkFilterStatus *status; /* [count] */
    /* A batch of equal count that is coupled with this one in CPU-only kernels, or NULL. */
    struct FilterBatch *partner;
} FilterBatch;

FilterBatch *filter_batch_create(Memory *memory, Inference *inference, FilterBatchShape shape);

/* Not collective. Parameters and keys reach the device at filter_batch_upload. Filter i gets the
 * key (round, first + i). */
void filter_batch_set_parameters(const FilterBatch *filters, int filter, int parameter_set,
                                 const double *unconstrained);
void filter_batch_set_keys(const FilterBatch *filters, uint32_t round, int first);
void filter_batch_upload(const FilterBatch *filters);

/* Not collective. Runs a kernel on times [first, end) of this rank's filters. For a kernel that
 * works at a single time and propagates nothing, pass end = first. */
void filter_batch_run(const FilterBatch *filters, Kernel kernel, int first, int end);

/* Fills filters->status on every rank. Fails if the model cannot be used, or if a strict filter has
 * met a NaN. Other failures are noted in inference->failures. */
Status filter_batch_gather_status(const FilterBatch *filters);

/* Not collective. These read what filter_batch_gather_status left. */
Sample filter_batch_log_likelihoods(const FilterBatch *filters);
bool filter_batch_any_lost(const FilterBatch *filters);

/* Fetches device[this rank's filters][length] into all[count][length], on every rank. */
void filter_batch_fetch(const FilterBatch *filters, const double *device, size_t length,
                        double *all);

/* Not collective. Uploads this rank's part of all[count][length]. */
void filter_batch_put(const FilterBatch *filters, const double *device, size_t length,
                      const double *all);

/* Sets all[count][1 + width][width] to each filter's weighted mean and then covariance of its extra
 * rows [first, first + width). */
void filter_batch_moments(const FilterBatch *filters, int first, int width, double *all);

/* Adds device[this rank's filters][length] to the checkpoint. */
void filter_batch_checkpoint(const FilterBatch *filters, Resumable *resumable, const char *name,
                             void *device, size_t length);

/* Runs the `forward` kernel over the whole time series, and then draws each filter's paths. */
Status filter_batch_draw_paths(const FilterBatch *filters, Kernel forward);

/* Gives each filter a first reference path for conditional SMC. It uses bootstrap filters, and
 * enlarges them until none is lost. */
Status filter_batch_initial_paths(const FilterBatch *filters);

/* Sets log_density[count][args.parameter_sets][args.paths] to log p(path, data). */
Status filter_batch_score_paths(const FilterBatch *filters, double *log_density);

#endif
