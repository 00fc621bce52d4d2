/* Prints a PolicyEvaluation in a summary, and stores it in HDF5. */
#ifndef SESSION_SCORES_H
#define SESSION_SCORES_H

#include "io/hdf5/h5_write.h"
#include "session/summary.h"
#include "smc/decide/assessment.h"

/* Writes the estimates as attributes of `group`. */
void scores_write(H5Writer *writer, const char *group, const Assessment *assessment);

/* Starts the table. Each policy or baseline then adds a row, and a JSON object at `path`. */
void scores_heading(Summary *summary, const Run *run);
void scores_row(Summary *summary, const char *path, const char *name, const Assessment *assessment);

/* How far `evaluation` falls short of `alternative`, or 0 if the difference is small or not
 * significant. */
double scores_shortfall(const Assessment *assessment, const Assessment *rival);

#endif
