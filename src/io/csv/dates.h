/* Dates as times. */
#ifndef IO_CSV_DATES_H
#define IO_CSV_DATES_H

#include <stdbool.h>

#define MOMENT_UNITS "days since 1970-01-01"

/* Reads 2024-02-29, with 13:05 or 13:05:30.5 after a T or a space, and then Z or +01:00, into
 * those units. */
bool moment_parse(const char *text, double *days);

typedef struct {
    char text[32];
} MomentText;

/* The reverse, in UTC and to the millisecond. It is empty for a year that has not four digits. */
MomentText moment_text(double days);

#endif
