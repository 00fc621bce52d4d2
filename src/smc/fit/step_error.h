/* The error of the time step, by step doubling: small pilot runs at the record's step and at half
 * of it, or in three uneven pieces if TRANSITION reads the time. A change that stands out in one
 * pair of pilots counts only if a second pair, larger and with other random numbers, shows it too.
 * So the many comparisons raise no false alarm. */
#ifndef SMC_FIT_STEP_ERROR_H
#define SMC_FIT_STEP_ERROR_H

#include "smc/filter/capabilities.h"
#include "smc/filter/filter_run.h"
#include "smc/fit/parameter_spread.h"

typedef enum {
    SHIFT_OF_PARAMETER,      /* in its sds */
    SHIFT_OF_MEAN,           /* of a state field, in its sds */
    SHIFT_OF_SD,             /* of a state field, as a share of it */
    SHIFT_OF_NOISELESS,      /* a state field with no sd, as a share of its greatest size */
    SHIFT_OF_LOG_LIKELIHOOD, /* in nats */
    SHIFT_KINDS
} ShiftKind;

/* What halving the step does to one figure. */
typedef struct {
    ShiftKind kind; /* SHIFT_KINDS if none changes by enough to matter */
    int index;      /* of the unknown, or of the state's field */
    int row;        /* for a state */
    double change, standard_error;
} Shift;

/* Collective. For a filter or a smoother, by its filtered states and its likelihood. */
Status step_error_of_states(const Inference *inference, const Capabilities *capabilities,
                            FilterRunPlan plan, Shift *shift);

/* Collective. For a fit or a score, by filters of about so many particles. */
Status step_error_of_parameters(const Inference *inference, const Capabilities *capabilities,
                                ParameterSpread spread, int particles, Shift *shift);

#endif
