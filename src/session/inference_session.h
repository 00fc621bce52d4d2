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
enum {
    INFERENCE_ALL_KERNELS =
        KERNELS_BOOTSTRAP | KERNELS_PER_PARTICLE | KERNELS_BACKWARD | KERNELS_KALMAN
};

typedef struct {
    Run run;
    Inference *inference;
    Capabilities capabilities;
    /* The back end and the findings are another study's, so it can be planned but not run. */
    bool audited;
    const char *step_warning; /* from step_check.h, or NULL */
    bool has_proof;
    Proof proof;
} InferenceSession;

/* For a job that has been read. Binds the parameters, reads the data, and cuts their steps. */
Status inference_session_bind(InferenceSession *session, const char *command, Preference preference,
                              int forecast);

Status inference_session_require_values(const InferenceSession *session);

/* For a command that has no use for a prior, and so would pass over priors_from. */
Status inference_session_refuse_posterior(const InferenceSession *session);

/* What is proved of the model. The first call must come after the unknowns and filter.linear have
 * been bound. */
const Proof *inference_session_proof(InferenceSession *session);

/* Places the job with these groups of kernels, and audits the model. `key` is the
 * setting that is blamed if they cannot run on the device that was asked for. */
Status inference_session_start(InferenceSession *session, unsigned kernels, const char *key);

bool inference_session_admits(const InferenceSession *session, int finding);

/* Refuses if the audit has made that finding, and adds the advice. */
Status inference_session_require(const InferenceSession *session, int finding, const char *advice);

/* The same for a model whose data have no density. */
Status inference_session_require_density(const InferenceSession *session);

/* Adds advice to the message of a refusal. */
Status inference_session_advise(const InferenceSession *session, Status status, const char *advice);

bool inference_session_hides_noise(const InferenceSession *session);

/* Gives the record a row for each transition. */
Status inference_session_split_moves(InferenceSession *session);

/* Makes a method by `create`, after checking that it fits. */
typedef void *(*Creator)(Memory *memory, Inference *inference, const void *plan);
Status inference_session_create(InferenceSession *session, Creator create, const void *plan,
                                void **method);

/* With --device auto, a study is planned on the CPU. Before inference_session_create, this moves it
 * to a GPU if that suits the plan. */
Status inference_session_try_gpu(InferenceSession *session, Creator create, const void *plan,
                                 Workload workload);

/* Adds how the data were read: their rows, their column of times and the step. `width` is that of
 * the table's labels. */
void inference_session_describe_data(const InferenceSession *session, Summary *summary, int width);

/* Adds that, the speed and any setbacks. */
void inference_session_summarise(const InferenceSession *session, Summary *summary, double seconds);

#endif
