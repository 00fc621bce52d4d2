#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char last_error[ERROR_CAPACITY];

void error_record(Location location, const char *format, ...) {
    char text[ERROR_CAPACITY / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *file = location.file ? location.file : "nestor";
    if (location.line > 0)
        snprintf(last_error, sizeof last_error, "%s:%d: %s", file, location.line, text);
    else
        snprintf(last_error, sizeof last_error, "%s: %s", file, text);
}

void error_replace(const char *message) {
    snprintf(last_error, sizeof last_error, "%s", message);
}

const char *error_message(void) {
    return last_error;
}

const char *error_reason(void) {
    static const char prefix[] = "nestor: ";
    return starts_with(last_error, prefix) ? last_error + strlen(prefix) : last_error;
}
