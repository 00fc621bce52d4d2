/* Errors are returned as a Status. The message is stored here until the driver prints it, once. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

/* The values are the program's exit statuses. */
typedef enum {
    STATUS_OK = 0,
    STATUS_FAILED = 1,
    STATUS_BAD_INPUT = 2,
    STATUS_UNCONVERGED = 3, /* a result was written, but failed its own checks; it has no message */
    STATUS_STOPPED = 75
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
