/* How an assessment is shown and stored. */
#ifndef SESSION_SCORES_H
#define SESSION_SCORES_H

#include "io/hdf5/h5_write.h"
#include "session/summary.h"
#include "smc/decide/assessment.h"

/* Writes the estimates as attributes of `group`. */
void scores_write(H5Writer *writer, const char *group, const Assessment *assessment);

/* Heads the summary's table; then each way of acting adds a row, and an object at `path`. */
void scores_heading(Summary *summary, const Run *run);
void scores_row(Summary *summary, const char *path, const char *name, const Assessment *assessment);

/* How far `assessment` falls short of `rival`, or 0 if that is slight or in doubt. */
double scores_shortfall(const Assessment *assessment, const Assessment *rival);

#endif
