/* What the commands on data share: a job with its record, and what its model admits. All of these
 * are collective. */
#ifndef SESSION_INFERENCE_SESSION_H
#define SESSION_INFERENCE_SESSION_H

#include "session/placement.h"
#include "session/summary.h"
#include "smc/filter/capabilities.h"
#include "smc/filter/inference.h"
#include "smc/resumable.h"

/* One build serves every fit of a model. */
enum { STUDY_ALL_KERNELS = KERNELS_SWARM | KERNELS_VARIED | KERNELS_RETRACING | KERNELS_KALMAN };

typedef struct {
    Job job;
    Inference *inference;
    Findings findings;
    bool audited; /* the back end and the findings are another study's, so it can be planned but not
                     run */
    const char *step_warning; /* from step_check.h, or NULL */
    bool has_proof;
    Proof proof;
} Study;

/* For a job that has been read. Binds the parameters, reads the data, and cuts their steps. */
Status study_bind(Study *study, const char *command, Preference preference, int forecast);

Status study_require_values(const Study *study);

/* For a command that has no use for a prior, and so would pass over priors_from. */
Status study_refuse_posterior(const Study *study);

/* What is proved of the model. The first call must come after the unknowns and filter.linear have
 * been bound. */
const Proof *study_proof(Study *study);

/* Places the job with these groups of kernels, and audits the model. `key` is the
 * setting that is blamed if they cannot run on the device that was asked for. */
Status study_start(Study *study, unsigned kernels, const char *key);

bool study_admits(const Study *study, int finding);

/* Refuses if the audit has made that finding, and adds the advice. */
Status study_require(const Study *study, int finding, const char *advice);

/* The same for a model whose data have no density. */
Status study_require_density(const Study *study);

/* Adds advice to the message of a refusal. */
Status study_advise(const Study *study, Status status, const char *advice);

bool study_hides_noise(const Study *study);

/* Gives the record a row for each transition. */
Status study_split_moves(Study *study);

/* Makes a method by `create`, after checking that it fits. */
typedef void *(*Creator)(Memory *memory, Inference *inference, const void *plan);
Status study_create(Study *study, Creator create, const void *plan, void **method);

/* With --device auto, a study is planned on the CPU. Before study_create, this moves it to a GPU if
 * that suits the plan. */
Status study_try_gpu(Study *study, Creator create, const void *plan, Workload workload);

/* Adds how the data were read: their rows, their column of times and the step. `width` is that of
 * the table's labels. */
void study_describe_data(const Study *study, Summary *summary, int width);

/* Adds that, the speed and any setbacks. */
void study_summarise(const Study *study, Summary *summary, double seconds);

#endif
