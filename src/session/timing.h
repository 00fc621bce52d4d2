/* The meter's reading, as results and summaries hold it. */
#ifndef SESSION_TIMING_H
#define SESSION_TIMING_H

#include "comm/meter.h"
#include "io/hdf5/h5_read.h"
#include "session/summary.h"

/* The group /timing. */
void timing_write(H5Writer *writer, const Reading *reading);

/* All zero for a file without one. */
Reading timing_read(H5Reader *reader);

/* The object `timing`. */
void timing_summarise(Summary *summary, const Reading *reading);

#endif
