/* The result of `evaluate`. docs/files.md gives its layout. */
#ifndef IO_HDF5_EVALUATION_FILE_H
#define IO_HDF5_EVALUATION_FILE_H

#include "io/hdf5/h5_write.h"
#include "smc/decide/beliefs.h"
#include "smc/decide/evaluator.h"

/* The results of the trained policy, or of one baseline. */
typedef struct {
    const char *name;
    const char *key;   /* in the JSON summary */
    const char *group; /* in the result file */
    PolicyEvaluation assessment;
} EvaluatedPolicy;

typedef struct {
    int count;
    EvaluatedPolicy policy[1 + BASELINE_COUNT];
    Beliefs beliefs; /* along the first policy's episodes; beliefs.episodes may be 0 */
} EvaluationResults;

enum { MAX_METRICS = 18 + RETURN_QUANTILES };

/* An evaluation's estimates, under the names that they have in files and in the JSON summary. */
typedef struct {
    int count;
    struct {
        const char *name;
        double value;
    } metric[MAX_METRICS];
} Metrics;

Metrics evaluation_metrics(const PolicyEvaluation *evaluation);

/* Writes the metrics as attributes of `group`. */
void evaluation_write_metrics(H5Writer *writer, const char *group,
                              const PolicyEvaluation *evaluation);

/* The names of the datasets that hold the beliefs. */
extern const char *const belief_column_names[BELIEF_COLUMNS];

/* Collective. */
Status evaluation_write(const Run *run, const char *path, const EvaluationResults *results);

#endif
