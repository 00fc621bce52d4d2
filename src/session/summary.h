/* What a command reports when it is done, both as a table and as one JSON object. */
#ifndef SESSION_SUMMARY_H
#define SESSION_SUMMARY_H

#include "config/run.h"

typedef struct {
    Arena *arena;
    Tree *json;
    const char *table;
    Status status; /* what the command returns after finishing the summary */
    bool finished;
} Summary;

Summary summary_start(Arena *arena);

/* Each adds a value to the JSON object, at a dotted `path`. */
void summary_number(Summary *summary, const char *path, double number);
void summary_text(Summary *summary, const char *path, const char *text);
void summary_flag(Summary *summary, const char *path, bool flag);

/* Adds a line to the table. */
void summary_line(Summary *summary, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds the number of rows, the time column and the step. `width` is the width of the table's
 * labels. */
void summary_data(Summary *summary, const DataDescription *data, int width);

/* Reports whether the result converged, and sets the status. `warning` says why it did not, or is
 * NULL. */
void summary_convergence(Summary *summary, const char *warning);

/* Collective. Adds the entries common to all summaries, and the path and timing of `output` unless
 * it is NULL. */
void summary_finish(Summary *summary, const Backend *backend, const char *output);

#endif
