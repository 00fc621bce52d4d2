/* Progress on stderr, from the root: a bar on a terminal, and a line now and then in a log. */
#ifndef SESSION_PROGRESS_H
#define SESSION_PROGRESS_H

#include "comm/meter.h"

#include <stdbool.h>

typedef struct {
    const char *label;
    bool terminal, drawn;
    double started, due, pause;
    int done_at_start;
} Progress;

Progress progress_start(const char *label, int done);

/* `figure` is shown after `figure_name`, unless that is NULL. */
void progress_update(Progress *progress, int done, int total, const char *figure_name,
                     double figure);

void progress_finish(Progress *progress);

/* A line for the user that is not a result. */
void progress_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
