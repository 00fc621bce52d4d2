/* Errors are returned as a Status. The message waits in the context until the caller asks for it.
 */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <nestor/nestor.h>

/* The engine's names for NestorStatus. It never returns NESTOR_FATAL; see context_abandon. */
typedef enum {
    STATUS_OK = NESTOR_OK,
    STATUS_FAILED = NESTOR_FAILED,
    STATUS_BAD_INPUT = NESTOR_BAD_INPUT,
    STATUS_UNCONVERGED = NESTOR_UNCONVERGED, /* it has no message */
    STATUS_STOPPED = NESTOR_STOPPED
} Status;

/* The file and line that an error message points to. */
typedef struct {
    const char *file; /* NULL if no file is at fault */
    int line;         /* from 1; 0 if no single line is at fault */
} Location;

#define NOWHERE ((Location){0, 0})

enum { ERROR_CAPACITY = 8192 };

/* Records "file:line: message". Main thread only. */
void error_record(Location location, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Records `message` as it is, with no location added. */
void error_replace(const char *message);

const char *error_message(void);

/* The recorded message without its "nestor: " prefix, for quoting inside another. */
const char *error_reason(void);

#define BAD_INPUT(...) (error_record(__VA_ARGS__), STATUS_BAD_INPUT)
#define FAILED(...) (error_record(__VA_ARGS__), STATUS_FAILED)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        Status try_status = (call);                                                                \
        if (try_status != STATUS_OK)                                                               \
            return try_status;                                                                     \
    } while (0)

#endif
