#include "base/error.h"

#include "base/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_record(Location location, const char *format, ...) {
    char text[ERROR_CAPACITY / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *file = location.file ? location.file : "nestor";
    if (location.line > 0)
        snprintf(context_current()->error, ERROR_CAPACITY, "%s:%d: %s", file, location.line, text);
    else
        snprintf(context_current()->error, ERROR_CAPACITY, "%s: %s", file, text);
}

void error_replace(const char *message) {
    snprintf(context_current()->error, ERROR_CAPACITY, "%s", message);
}

const char *error_message(void) {
    return context_current()->error;
}

const char *error_reason(void) {
    static const char prefix[] = "nestor: ";
    const char *message = error_message();
    return strncmp(message, prefix, strlen(prefix)) == 0 ? message + strlen(prefix) : message;
}
