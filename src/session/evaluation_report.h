/* Prints a PolicyEvaluation in a summary. */
#ifndef SESSION_EVALUATION_REPORT_H
#define SESSION_EVALUATION_REPORT_H

#include "session/summary.h"
#include "smc/decide/evaluator.h"

/* Starts the table. Each policy or baseline then adds a row, and a JSON object at `path`. */
void evaluation_report_heading(Summary *summary, const Run *run);
void evaluation_report_row(Summary *summary, const char *path, const char *name,
                           const PolicyEvaluation *evaluation);

/* How far `evaluation` falls short of `alternative`, or 0 if the difference is small or not
 * significant. */
double evaluation_shortfall(const PolicyEvaluation *evaluation,
                            const PolicyEvaluation *alternative);

#endif
