/* Stores the meter's times and counts in result files and in summaries. */
#ifndef SESSION_TIMING_H
#define SESSION_TIMING_H

#include "comm/meter.h"
#include "io/hdf5/h5_read.h"
#include "session/summary.h"

/* The group /timing. */
void timing_write(H5Writer *writer, const MeterTotals *timing);
MeterTotals timing_read(H5Reader *reader);

/* Adds the JSON object `timing`. */
void timing_summarise(Summary *summary, const MeterTotals *timing);

#endif
