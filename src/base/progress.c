#include "base/progress.h"

#include <stdarg.h>
#include <string.h>

static const double UPDATE_SECONDS = 0.1;

static void report(NestorProgress progress) {
    const Context *context = context_current();
    if (context->rank == 0 && context->setup.progress)
        context->setup.progress(context->setup.user, &progress);
}

Progress progress_start(const char *label, int done) {
    double now = clock_seconds();
    return (Progress){label, now, now + UPDATE_SECONDS, done};
}

void progress_update(Progress *progress, int done, int total, const char *metric_name,
                     double metric) {
    double now = clock_seconds();
    if (now < progress->next_update || done <= progress->done_at_start)
        return;
    progress->next_update = now + UPDATE_SECONDS;
    double seconds = now - progress->started;
    report((NestorProgress){progress->label, (double)done / total, seconds,
                            seconds * (total - done) / (done - progress->done_at_start),
                            metric_name, metric, false});
}

void progress_finish(const Progress *progress) {
    report((NestorProgress){progress->label, .finished = true});
}

void progress_note(const char *format, ...) {
    Context *context = context_current();
    char text[sizeof context->last_note];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (context->rank != 0 || !context->setup.log || strcmp(text, context->last_note) == 0)
        return;
    memcpy(context->last_note, text, sizeof text);
    context->setup.log(context->setup.user, NESTOR_NOTE, text);
}
