#include "session/timing.h"

#include "comm/comm.h"

static const char *const names[PHASES + COUNTS] = {
    "prepare_seconds",    "train_seconds", "evaluate_seconds", "communicate_seconds",
    "checkpoint_seconds", "sum_bytes",     "particle_bytes",   "migrations"};

static double figure(const Reading *reading, int index) {
    return index < PHASES ? reading->seconds[index] : reading->count[index - PHASES];
}

void timing_write(H5Writer *writer, const Reading *reading) {
    h5_integer_attribute(writer, "/timing", "ranks", comm_size());
    for (int i = 0; i < PHASES + COUNTS; i++)
        h5_number_attribute(writer, "/timing", names[i], figure(reading, i));
}

Reading timing_read(H5Reader *reader) {
    Reading reading = {0};
    for (int i = 0; i < PHASES + COUNTS && h5_has(reader, "/timing"); i++)
        *(i < PHASES ? &reading.seconds[i] : &reading.count[i - PHASES]) =
            h5_read_number(reader, "/timing", names[i]);
    return reading;
}

void timing_summarise(Summary *summary, const Reading *reading) {
    for (int i = 0; i < PHASES + COUNTS; i++)
        summary_number(summary, arena_print(summary->arena, "timing.%s", names[i]),
                       figure(reading, i));
}
