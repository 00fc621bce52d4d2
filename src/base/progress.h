/* Sends progress and notes to the context's callbacks, from the root rank. */
#ifndef BASE_PROGRESS_H
#define BASE_PROGRESS_H

#include "base/context.h"

typedef struct {
    const char *label;
    double started, next_update;
    int done_at_start;
} Progress;

Progress progress_start(const char *label, int done);

/* `metric` is shown after `metric_name`, unless the name is NULL. */
void progress_update(Progress *progress, int done, int total, const char *metric_name,
                     double metric);

void progress_finish(const Progress *progress);

/* An immediate repeat is suppressed, since `check` plans the same run several times. */
void progress_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
