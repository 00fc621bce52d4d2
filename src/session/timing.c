#include "session/timing.h"

#include "comm/comm.h"

static const char *const names[PHASES + COUNTS] = {
    "prepare_seconds",    "train_seconds", "evaluate_seconds", "communicate_seconds",
    "checkpoint_seconds", "sum_bytes",     "particle_bytes",   "migrations"};

static double value_at(const MeterTotals *timing, int index) {
    return index < PHASES ? timing->seconds[index] : timing->count[index - PHASES];
}

void timing_write(H5Writer *writer, const MeterTotals *timing) {
    h5_integer_attribute(writer, "/timing", "ranks", comm_size());
    for (int i = 0; i < PHASES + COUNTS; i++)
        h5_number_attribute(writer, "/timing", names[i], value_at(timing, i));
}

MeterTotals timing_read(H5Reader *reader) {
    MeterTotals timing = {0};
    for (int i = 0; i < PHASES + COUNTS; i++)
        *(i < PHASES ? &timing.seconds[i] : &timing.count[i - PHASES]) =
            h5_read_number(reader, "/timing", names[i]);
    return timing;
}

void timing_summarise(Summary *summary, const MeterTotals *timing) {
    for (int i = 0; i < PHASES + COUNTS; i++)
        summary_number(summary, arena_printf(summary->arena, "timing.%s", names[i]),
                       value_at(timing, i));
}
