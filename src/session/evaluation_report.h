/* Prints a PolicyEvaluation in a summary. */
#ifndef SESSION_EVALUATION_REPORT_H
#define SESSION_EVALUATION_REPORT_H

#include "session/summary.h"
#include "smc/decide/evaluator.h"

/* Starts the table. Each policy or baseline then adds a row, and a JSON object at `path`. */
void evaluation_report_heading(Summary *summary, const Run *run);
void evaluation_report_row(Summary *summary, const Run *run, const char *path, const char *name,
                           const PolicyEvaluation *evaluation);

/* Adds a table of how well the episodes pin down each unknown, if that was measured. */
void evaluation_report_accuracy(Summary *summary, const Run *run,
                                const PolicyEvaluation *evaluation);

#endif
