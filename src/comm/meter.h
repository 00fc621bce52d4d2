/* Where a run's time goes, and what it sends between ranks. Main thread only. */
#ifndef COMM_METER_H
#define COMM_METER_H

/* A rank is in one at a time. Waiting for other ranks is communicating. */
typedef enum {
    PHASE_PREPARE,
    PHASE_TRAIN,
    PHASE_EVALUATE,
    PHASE_COMMUNICATE,
    PHASE_CHECKPOINT,
    PHASES
} Phase;

typedef enum {
    COUNT_SUM_BYTES,      /* that ranks put into sums and gathers */
    COUNT_PARTICLE_BYTES, /* sent to other ranks: particles, and their gradients coming back */
    COUNT_MIGRATIONS,     /* steps at which particles changed islands */
    COUNTS
} Count;

/* Seconds since the program started. */
double clock_seconds(void);

/* Returns the phase that this ends. */
Phase meter_enter(Phase phase);

/* The same for PHASE_COMMUNICATE, but only from training or evaluating. Elsewhere ranks wait for
 * work that the root does alone. */
Phase meter_communicate(void);

void meter_count(Count count, double amount);

/* After trials that are no part of the run. */
void meter_clear_counts(void);

/* So far, as the mean over ranks of the seconds and the total of the counts. */
typedef struct {
    double seconds[PHASES], count[COUNTS];
} Reading;

/* Collective. */
Reading meter_read(void);

/* From now on, readings include what a run had spent before it was resumed. */
void meter_resume(const Reading *spent);

#endif
