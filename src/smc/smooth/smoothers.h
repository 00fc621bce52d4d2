/* The table of smoothers. Each row X(name) is a choice for smooth.method, and has a descriptor
 * smoother_NAME in the method's own file. docs/filtering.md describes them. */
#ifndef SMC_SMOOTH_SMOOTHERS_H
#define SMC_SMOOTH_SMOOTHERS_H

#include "smc/filter/filter_run.h"

#define SMOOTHERS(X) X(genealogy) X(fixed_lag) X(backward) X(unbiased) X(rts) X(ieks)

typedef struct {
    const char *name;
    SmoothingKind smoothing;
    unsigned kernel_groups;     /* besides KERNELS_BOOTSTRAP; it runs on a GPU if they all do */
    const FilterMethod *filter; /* of the forward pass; NULL for the bootstrap or the exact one */
    Requirement needs[MAX_REQUIREMENTS]; /* besides those of the filter */
    bool single_transitions;             /* as for a filter */
    bool samples_backward;               /* by smooth.moves Metropolis steps */
    bool relinearises;                   /* for up to smooth.iterations passes */
    struct {
        int particles, replicates; /* 0 leaves the choice to the session */
    } defaults;
    void (*attach)(Memory *memory, FilterRun *filter_run); /* as for a filter, or NULL */
} Smoother;

#define BACKWARD_SAMPLING_NEEDS                                                                    \
    {                                                                                              \
        { NK_CANNOT_SCORE_MOVES, "smooth.method fixed_lag and genealogy need none" }               \
    }

#define DECLARE_SMOOTHER(name) extern const Smoother smoother_##name;
SMOOTHERS(DECLARE_SMOOTHER)

/* Returns NULL for NULL, which is how the settings hold "auto". */
const Smoother *smoother_named(const char *name);

#endif
