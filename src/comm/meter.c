#include "comm/meter.h"

#include "comm/comm.h"

#include <mpi.h>
#include <string.h>
#include <time.h>

static Reading own, before;
static Phase current = PHASE_PREPARE;
static double entered;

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
    own.seconds[ended] += now - entered;
    entered = now;
    current = phase;
    return ended;
}

Phase meter_communicate(void) {
    return meter_enter(current == PHASE_TRAIN || current == PHASE_EVALUATE ? PHASE_COMMUNICATE
                                                                           : current);
}

void meter_count(Count count, double amount) {
    own.count[count] += amount;
}

void meter_clear_counts(void) {
    memset(own.count, 0, sizeof own.count);
}

Reading meter_read(void) {
    meter_enter(current);
    Reading all = own;
    MPI_Allreduce(MPI_IN_PLACE, all.seconds, PHASES, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, all.count, COUNTS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int phase = 0; phase < PHASES; phase++)
        all.seconds[phase] = before.seconds[phase] + all.seconds[phase] / comm_size();
    for (int count = 0; count < COUNTS; count++)
        all.count[count] += before.count[count];
    return all;
}

void meter_resume(const Reading *spent) {
    before = *spent;
}
