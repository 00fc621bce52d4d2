/* The state that the commands on data share: a run with its time series, and the model's
 * capabilities. All functions are collective. */
#ifndef SESSION_INFERENCE_SESSION_H
#define SESSION_INFERENCE_SESSION_H

#include "session/placement.h"
#include "session/summary.h"
#include "smc/filter/capabilities.h"
#include "smc/filter/methods.h"

/* Every fit compiles all of these groups, so that one cached build serves any method. */
enum {
    INFERENCE_ALL_KERNELS =
        KERNELS_BOOTSTRAP | KERNELS_PER_PARTICLE | KERNELS_BACKWARD | KERNELS_KALMAN
};

/* A method, such as a filter run or a fit, that has been planned and not yet allocated. */
typedef struct {
    void *(*create)(Memory *memory, Inference *inference, const void *plan);
    const void *plan;
    Workload workload;
} PlannedMethod;

typedef struct {
    Run run;
    Inference *inference;
    Capabilities capabilities;
    /* The back end and the capabilities are borrowed from another session, so this one can be
     * planned but not run. */
    bool plan_only;
    const char *step_warning; /* from step_check.h, or NULL */
    bool has_proof;
    Proof proof;
    PlannedMethod planned;
} InferenceSession;

/* Call after run_read. Binds the parameters, reads the data, and cuts the time steps where inputs
 * change. `forecast` is the number of times to add after the data. */
Status inference_session_bind(InferenceSession *session, const char *command,
                              ParameterPreference preference, int forecast);

/* Refuses an unknown parameter that has no value under `parameters`. */
Status inference_session_require_values(const InferenceSession *session);

/* Refuses priors_from, for a command that uses no prior and would silently ignore it. */
Status inference_session_refuse_posterior(const InferenceSession *session);

/* The result of symbolic execution of the model, computed on first use. The unknowns and
 * filter.linear must be bound before the first call. */
const Proof *inference_session_proof(InferenceSession *session);

/* Chooses a back end, compiles the groups of `kernels`, and audits the model. An error points at
 * the setting `key` if they cannot run on the requested device. */
Status inference_session_start(InferenceSession *session, unsigned kernels, const char *key);

/* Whether the model has a capability, named by the NK_CANNOT_ fault that would rule it out. */
bool inference_session_supports(const InferenceSession *session, int capability);

/* Refuses, with `advice` appended, unless the model has the capability. */
Status inference_session_require(const InferenceSession *session, int capability,
                                 const char *advice);

/* Refuses unless the model meets each of `needs`. A refusal has their advice only if `advises`. */
Status inference_session_require_all(const InferenceSession *session,
                                     const Requirement needs[MAX_REQUIREMENTS], bool advises);

/* Refuses, with `advice` appended, a model whose paths have no density. */
Status inference_session_require_path_density(const InferenceSession *session, const char *advice);

/* Refuses a model whose observations have no density. */
Status inference_session_require_density(const InferenceSession *session);

/* Appends `advice` to the error message if `status` is STATUS_BAD_INPUT. Returns `status`. */
Status inference_session_advise(const InferenceSession *session, Status status, const char *advice);

bool inference_session_has_latent_noise(const InferenceSession *session);

/* Refines the time series so that each sub-step has a time index of its own. */
Status inference_session_split_substeps(InferenceSession *session);

/* Checks that the planned method fits in memory, and then creates it unless `method` is NULL. */
Status inference_session_create(InferenceSession *session, void **method);

/* With --device auto, a session is planned on the CPU. Call this before inference_session_create to
 * move it to a GPU if the planned method would gain. */
Status inference_session_try_gpu(InferenceSession *session);

/* Adds how the data were read: the number of rows, the time column and the step. `width` is the
 * width of the table's labels. */
void inference_session_describe_data(const InferenceSession *session, Summary *summary, int width);

/* Adds the description of the data, any step warning, the speed and any numerical failures. */
void inference_session_summarise(const InferenceSession *session, Summary *summary, double seconds);

#endif
