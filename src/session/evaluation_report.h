/* Prints a PolicyEvaluation in a summary, and stores it in HDF5. */
#ifndef SESSION_EVALUATION_REPORT_H
#define SESSION_EVALUATION_REPORT_H

#include "io/hdf5/h5_write.h"
#include "session/summary.h"
#include "smc/decide/evaluator.h"

/* Writes the estimates as attributes of `group`. */
void evaluation_report_write(H5Writer *writer, const char *group,
                             const PolicyEvaluation *evaluation);

/* Starts the table. Each policy or baseline then adds a row, and a JSON object at `path`. */
void evaluation_report_heading(Summary *summary, const Run *run);
void evaluation_report_row(Summary *summary, const char *path, const char *name,
                           const PolicyEvaluation *evaluation);

/* How far `evaluation` falls short of `alternative`, or 0 if the difference is small or not
 * significant. */
double evaluation_shortfall(const PolicyEvaluation *evaluation,
                            const PolicyEvaluation *alternative);

#endif
