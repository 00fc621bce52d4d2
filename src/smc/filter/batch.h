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
} SwarmShape;

typedef struct Swarms {
    Inference *inference;
    Islands islands;  /* a swarm counts as an island of one */
    NkSwarmArgs args; /* for all of this rank's. Methods set its options */
    /* On the host, for all ranks' swarms. */
    double *parameters;     /* [count][args.probes][parameters] */
    NkCue *cue;             /* [count] */
    NkStanding *standing;   /* [count] */
    struct Swarms *partner; /* as many, that kernels for the CPU may take with these; or NULL */
} Swarms;

Swarms *swarms_create(Memory *memory, Inference *inference, SwarmShape shape);

/* These are not collective, and reach the device at swarms_upload. */
void swarms_place(const Swarms *swarms, int swarm, int probe, const double *position);
void swarms_name(const Swarms *swarms, uint32_t round, int first);
void swarms_upload(const Swarms *swarms);

/* Not collective. Runs a kernel on rows [first, end) of this rank's swarms. One that takes a
 * single row, and moves nothing on, is given an empty stretch that starts there. */
void swarms_run(const Swarms *swarms, Kernel kernel, int first, int end);

/* Fetches the standings. Fails if the model cannot be used, or if it is to be strict and has met a
 * NaN; other setbacks are noted. */
Status swarms_confer(const Swarms *swarms);

/* As that left them. Not collective. */
Sample swarms_log_likelihoods(const Swarms *swarms);
bool swarms_any_lost(const Swarms *swarms);

/* Fetches device[this rank's swarms][length] into all[count][length], on every rank. */
void swarms_fetch(const Swarms *swarms, const double *device, size_t length, double *all);

/* The reverse, which is not collective. */
void swarms_put(const Swarms *swarms, const double *device, size_t length, const double *all);

/* For each swarm, the weighted mean [width] and then the covariance [width][width] of so many of
 * the rows that follow the state, from row `first` of them. */
void swarms_moments(const Swarms *swarms, int first, int width, double *all);

/* Has a course keep an array of the device's, which has `length` for each swarm. */
void swarms_keep(const Swarms *swarms, Course *course, const char *name, void *device,
                 size_t length);

/* Draws each swarm's paths, after that kernel has gone forward over the whole record. */
Status swarms_draw_paths(const Swarms *swarms, Kernel forward);

/* Gives each swarm a path for conditional sweeps to start from, by filters as large as it takes. */
Status swarms_first_paths(const Swarms *swarms);

/* density[count][args.probes][args.paths] = log p(path, data) at the probes' places. */
Status swarms_score_paths(const Swarms *swarms, double *density);

#endif
