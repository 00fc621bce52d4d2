/* Progress on stderr, from the root rank: a bar on a terminal, and occasional lines in a log. */
#ifndef SESSION_PROGRESS_H
#define SESSION_PROGRESS_H

#include "comm/meter.h"

#include <stdbool.h>

typedef struct {
    const char *label;
    bool terminal, drawn;
    double started, next_update, interval;
    int done_at_start;
} Progress;

Progress progress_start(const char *label, int done);

/* `metric` is shown after `metric_name`, unless the name is NULL. */
void progress_update(Progress *progress, int done, int total, const char *metric_name,
                     double metric);

void progress_finish(Progress *progress);

/* Prints a note on stderr, from the root rank. An immediate repeat is suppressed. */
void progress_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
