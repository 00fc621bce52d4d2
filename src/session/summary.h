/* What a command prints on stdout when it is done: a table, or with --json one object. */
#ifndef SESSION_SUMMARY_H
#define SESSION_SUMMARY_H

#include "session/run.h"

typedef struct {
    Arena *arena;
    Tree *object;
    const char *table;
    Status status; /* what the command returns once this is printed */
} Summary;

Summary summary_start(Arena *arena);

/* These add to the object. */
void summary_number(Summary *summary, const char *path, double number);
void summary_text(Summary *summary, const char *path, const char *text);
void summary_flag(Summary *summary, const char *path, bool flag);

/* Adds a line to the table. */
void summary_line(Summary *summary, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Names the rows, the column of times and the step. `width` is that of the table's labels. */
void summary_data(Summary *summary, const DataDescription *data, int width);

/* Says whether the result has passed its checks, and sets the status. `doubt` is why not, or NULL.
 */
void summary_convergence(Summary *summary, const char *doubt);

/* Collective. Adds what every summary has, and if there is an output, its path and the timing. The
 * root prints it. */
void summary_print(Summary *summary, const Options *options, const Backend *backend,
                   const char *output);

#endif
