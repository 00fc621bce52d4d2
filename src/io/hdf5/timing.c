#include "io/hdf5/timing.h"

#include "comm/comm.h"

const char *const timing_names[TIMING_ENTRIES] = {
    "prepare_seconds",    "train_seconds", "evaluate_seconds", "communicate_seconds",
    "checkpoint_seconds", "sum_bytes",     "particle_bytes",   "migrations"};

double timing_entry(const MeterTotals *timing, int index) {
    return index < PHASES ? timing->seconds[index] : timing->count[index - PHASES];
}

void timing_write(H5Writer *writer, const MeterTotals *timing) {
    h5_integer_attribute(writer, "/timing", "ranks", comm_size());
    for (int i = 0; i < TIMING_ENTRIES; i++)
        h5_number_attribute(writer, "/timing", timing_names[i], timing_entry(timing, i));
}

MeterTotals timing_read(H5Reader *reader) {
    MeterTotals timing = {0};
    for (int i = 0; i < TIMING_ENTRIES; i++)
        *(i < PHASES ? &timing.seconds[i] : &timing.count[i - PHASES]) =
            h5_read_number(reader, "/timing", timing_names[i]);
    return timing;
}
