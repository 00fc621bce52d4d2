/* Measures a run's time by phase, and counts what it sends between ranks. Main thread only. */
#ifndef COMM_METER_H
#define COMM_METER_H

#include "base/arena.h"
#include "base/context.h"

/* A rank is in one phase at a time. Waiting for other ranks counts as communicating. */
typedef enum {
    PHASE_PREPARE,
    PHASE_TRAIN,
    PHASE_EVALUATE,
    PHASE_COMMUNICATE,
    PHASE_CHECKPOINT,
    PHASES
} Phase;

typedef enum {
    COUNT_SUM_BYTES,      /* contributed to sums and gathers */
    COUNT_PARTICLE_BYTES, /* sent to other ranks: particles, and their gradients coming back */
    COUNT_MIGRATIONS,     /* steps at which particles changed islands */
    COUNTS
} Count;

/* Gives the current context a meter. */
void meter_open(Arena *arena);

/* Zeroes the meter, at the start of a command. */
void meter_reset(void);

/* Starts a phase, and returns the phase that has just ended. */
Phase meter_enter(Phase phase);

/* Like meter_enter(PHASE_COMMUNICATE), but only while training or evaluating. In other phases,
 * ranks wait for work that the root does alone, so the phase does not change. */
Phase meter_communicate(void);

void meter_count(Count count, double amount);

/* Discards the counts, after trials that are not part of the run. */
void meter_clear_counts(void);

typedef struct {
    double seconds[PHASES], count[COUNTS];
} MeterTotals;

/* This rank's totals since the command began. comm_meter_totals gives those of the whole run. */
MeterTotals meter_local(void);

/* These set and get what all ranks had spent on a run before it was resumed. */
void meter_resume(const MeterTotals *spent);
MeterTotals meter_resumed(void);

#endif
