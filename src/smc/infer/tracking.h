/* Filtering and smoothing at known parameters. docs/filtering.md has the methods. */
#ifndef SMC_INFER_TRACKING_H
#define SMC_INFER_TRACKING_H

#include "smc/infer/bands.h"
#include "smc/infer/mixing.h"

/* The inference's engine says whether these work on particles or on a normal belief. */
typedef enum { LOOK_FILTERED, LOOK_LAGGED, LOOK_WHOLE } Look;

typedef struct {
    Look look;
    int replicates, islands, size; /* a filter has islands x size particles */
    Interaction interaction;
    int lag, moves;
    int passes; /* the most, for the iterated Kalman smoother */
    Levels levels;
} TrackingPlan;

typedef struct {
    Course course;
    TrackingPlan plan;
    Swarms *swarms;
    Mixer mixer;
    struct {
        double forward, backward; /* rows done each way */
        double pass, change, damping;
    } tally;
    double *variance; /* [replicates] of the log likelihood, as the islands have shown it */
    double *sketch;   /* [swarms][stretch][nk_sketch_length] on the root */
    double *share;    /* [workers][swarms] working space */
    Weighted *room;   /* [workers][swarms x sample] the same */

    /* Results. The arrays by row are on the root. */
    Bands bands;
    double *by_row;    /* [rows][2] the log likelihood up to it, and one filter's ESS */
    double *replicate; /* [replicates] each one's log likelihood */
    LogMean log_likelihood;
    double *path; /* [replicates][rows][columns] one from each, or NULL */
    bool converged;
} Tracking;

Tracking *tracking_create(Memory *memory, Inference *inference, TrackingPlan plan);

/* After the course. */
Status tracking_conclude(Tracking *tracking);

#endif
