#include "comm/meter.h"

#include <string.h>

typedef struct Meter {
    MeterTotals local, resumed;
    Phase phase;
    double phase_start;
} Meter;

static Meter *meter(void) {
    return context_current()->meter;
}

void meter_open(Arena *arena) {
    context_current()->meter = ARENA_NEW(arena, Meter, 1);
    meter_reset();
}

void meter_reset(void) {
    *meter() = (Meter){.phase = PHASE_PREPARE, .phase_start = clock_seconds()};
}

Phase meter_enter(Phase phase) {
    double now = clock_seconds();
    Phase ended = meter()->phase;
    meter()->local.seconds[ended] += now - meter()->phase_start;
    meter()->phase_start = now;
    meter()->phase = phase;
    return ended;
}

Phase meter_communicate(void) {
    Phase phase = meter()->phase;
    return meter_enter(phase == PHASE_TRAIN || phase == PHASE_EVALUATE ? PHASE_COMMUNICATE : phase);
}

void meter_count(Count count, double amount) {
    meter()->local.count[count] += amount;
}

void meter_clear_counts(void) {
    memset(meter()->local.count, 0, sizeof meter()->local.count);
}

MeterTotals meter_local(void) {
    meter_enter(meter()->phase);
    return meter()->local;
}

MeterTotals meter_resumed(void) {
    return meter()->resumed;
}

void meter_resume(const MeterTotals *spent) {
    meter()->resumed = *spent;
}
