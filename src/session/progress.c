#include "session/progress.h"

#include "comm/comm.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BAR_WIDTH = 20 };

Progress progress_start(const char *label, int done) {
    bool terminal = isatty(STDERR_FILENO);
    double now = clock_seconds();
    double interval = terminal ? 0.1 : 1;
    return (Progress){label, terminal, false, now, now + interval, interval, done};
}

void progress_update(Progress *progress, int done, int total, const char *metric_name,
                     double metric) {
    double now = clock_seconds();
    if (!comm_is_root() || now < progress->next_update || done <= progress->done_at_start)
        return;
    if (!progress->terminal)
        progress->interval = fmin(1.5 * progress->interval, 60);
    progress->next_update = now + progress->interval;
    progress->drawn = true;

    double fraction = (double)done / total;
    long seconds_left =
        lround((now - progress->started) * (total - done) / (done - progress->done_at_start));
    char bar[BAR_WIDTH + 4] = "";
    char metric_text[64] = "";
    if (progress->terminal)
        snprintf(bar, sizeof bar, "[%-*.*s] ", BAR_WIDTH, (int)(fraction * BAR_WIDTH),
                 "####################");
    if (metric_name)
        snprintf(metric_text, sizeof metric_text, ", %s %.3f", metric_name, metric);
    fprintf(stderr, "%s%s: %s%d%%%s, %ld:%02ld:%02ld left%s", progress->terminal ? "\r" : "",
            progress->label, bar, (int)(100 * fraction), metric_text, seconds_left / 3600,
            seconds_left / 60 % 60, seconds_left % 60, progress->terminal ? "\033[K" : "\n");
}

void progress_finish(Progress *progress) {
    if (progress->terminal && progress->drawn)
        fputs("\r\033[K", stderr);
    progress->drawn = false;
}

void progress_note(const char *format, ...) {
    if (!comm_is_root())
        return;
    /* Suppress repeats, since `check` plans the same run several times. */
    static char last[1024];
    char text[sizeof last];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (strcmp(text, last) == 0)
        return;
    memcpy(last, text, sizeof last);
    fprintf(stderr, "%snestor: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", text);
}
