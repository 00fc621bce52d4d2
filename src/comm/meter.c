#include "comm/meter.h"

#include "comm/comm.h"

#include <mpi.h>
#include <string.h>
#include <time.h>

static MeterTotals local, resumed;
static Phase current = PHASE_PREPARE;
static double phase_start;

double clock_seconds(void) {
    static double origin = -1;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    if (origin < 0)
        origin = seconds;
    return seconds - origin;
}

Phase meter_enter(Phase phase) {
    double now = clock_seconds();
    Phase ended = current;
    local.seconds[ended] += now - phase_start;
    phase_start = now;
    current = phase;
    return ended;
}

Phase meter_communicate(void) {
    return meter_enter(current == PHASE_TRAIN || current == PHASE_EVALUATE ? PHASE_COMMUNICATE
                                                                           : current);
}

void meter_count(Count count, double amount) {
    local.count[count] += amount;
}

void meter_clear_counts(void) {
    memset(local.count, 0, sizeof local.count);
}

MeterTotals meter_read(void) {
    meter_enter(current);
    MeterTotals all = local;
    MPI_Allreduce(MPI_IN_PLACE, all.seconds, PHASES, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, all.count, COUNTS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int phase = 0; phase < PHASES; phase++)
        all.seconds[phase] = resumed.seconds[phase] + all.seconds[phase] / comm_size();
    for (int count = 0; count < COUNTS; count++)
        all.count[count] += resumed.count[count];
    return all;
}

void meter_resume(const MeterTotals *spent) {
    resumed = *spent;
}
