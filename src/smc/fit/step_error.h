/* The discretisation error of the time step, by step doubling. Small pilot runs are made at the
 * time series' step and at half of it, or with each step cut in three uneven pieces if TRANSITION
 * reads the time. A change that stands out in one pair of pilots counts only if a second, larger
 * pair with other random numbers shows it too, so the many comparisons raise no false alarm. */
#ifndef SMC_FIT_STEP_ERROR_H
#define SMC_FIT_STEP_ERROR_H

#include "smc/filter/capabilities.h"
#include "smc/filter/filter_run.h"
#include "smc/fit/parameter_distribution.h"

typedef enum {
    SHIFT_OF_PARAMETER, /* in its sds */
    SHIFT_OF_MEAN,      /* of a state field, in its sds */
    SHIFT_OF_SD,        /* of a state field, as a fraction of that sd */
    SHIFT_OF_NOISELESS, /* of a state field with no sd, as a fraction of its largest magnitude */
    SHIFT_OF_LOG_LIKELIHOOD, /* in nats */
    SHIFT_KINDS
} ShiftKind;

/* The change in one result when the step is halved. */
typedef struct {
    ShiftKind kind; /* SHIFT_KINDS if nothing changes by enough to matter */
    int index;      /* of the unknown, or of the state's field */
    int time_index; /* for a state field */
    double change, standard_error;
} Shift;

/* Collective. For a filter or a smoother: compares the filtered states and the log likelihood. */
Status step_error_of_states(const Inference *inference, const Capabilities *capabilities,
                            FilterRunPlan plan, Shift *shift);

/* Collective. For a fit or a score: compares log likelihoods at draws from `distribution`, using
 * filters of about `particles`. */
Status step_error_of_parameters(const Inference *inference, const Capabilities *capabilities,
                                ParameterDistribution distribution, int particles, Shift *shift);

#endif
