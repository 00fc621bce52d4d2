#include "driver/console.h"

#include <math.h>
#include <stdarg.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, FIRST_LINE_SECONDS = 1, MAX_LINE_SECONDS = 60 };

static const char CLEAR_LINE[] = "\r\033[K";

void console_log(void *user, NestorLogLevel level, const char *message) {
    (void)user;
    if (level == NESTOR_NOTE)
        fprintf(stderr, "%snestor: %s\n", isatty(STDERR_FILENO) ? CLEAR_LINE : "", message);
    else
        fprintf(stderr, "%s\n", message);
}

void console_progress(void *user, const NestorProgress *progress) {
    static double interval = FIRST_LINE_SECONDS;
    static double next_line = FIRST_LINE_SECONDS;
    static bool drawn;
    (void)user;
    bool terminal = isatty(STDERR_FILENO);
    if (progress->finished) {
        fputs(terminal && drawn ? CLEAR_LINE : "", stderr);
        interval = next_line = FIRST_LINE_SECONDS;
        drawn = false;
        return;
    }
    if (!terminal && progress->seconds < next_line)
        return;
    interval = fmin(1.5 * interval, MAX_LINE_SECONDS);
    next_line = progress->seconds + interval;
    drawn = true;

    long left = lround(progress->seconds_left);
    char bar[BAR_WIDTH + 4] = "";
    char metric[64] = "";
    if (terminal)
        snprintf(bar, sizeof bar, "[%-*.*s] ", BAR_WIDTH, (int)(progress->fraction * BAR_WIDTH),
                 "####################");
    if (progress->metric_name)
        snprintf(metric, sizeof metric, ", %s %.3f", progress->metric_name, progress->metric);
    fprintf(stderr, "%s%s: %s%d%%%s, %ld:%02ld:%02ld left%s", terminal ? "\r" : "", progress->label,
            bar, (int)(100 * progress->fraction), metric, left / 3600, left / 60 % 60, left % 60,
            terminal ? "\033[K" : "\n");
}

NestorStatus console_answer(Nestor *nestor, const char *text) {
    NestorStatus status = nestor_abstain(nestor, "it was asked for help, or for the version");
    if (nestor_rank(nestor) == 0 && status == NESTOR_OK)
        fputs(text, stdout);
    else if (nestor_rank(nestor) == 0)
        console_log(NULL, NESTOR_ERROR, nestor_error(nestor));
    return status;
}

NestorStatus console_refuse(Nestor *nestor, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (nestor_rank(nestor) == 0)
        fprintf(stderr, "nestor: %s\n", text);
    nestor_abstain(nestor, text);
    return NESTOR_BAD_INPUT;
}
