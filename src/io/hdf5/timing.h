/* The group /timing, which holds the meter's times and counts in results and checkpoints. */
#ifndef IO_HDF5_TIMING_H
#define IO_HDF5_TIMING_H

#include "comm/meter.h"
#include "io/hdf5/h5_read.h"

/* The entries are the seconds of each phase, and then the counts. */
enum { TIMING_ENTRIES = PHASES + COUNTS };
extern const char *const timing_names[TIMING_ENTRIES];
double timing_entry(const MeterTotals *timing, int index);

void timing_write(H5Writer *writer, const MeterTotals *timing);
MeterTotals timing_read(H5Reader *reader);

#endif
