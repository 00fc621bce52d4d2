/* Converts between ISO 8601 dates and times in days since 1970-01-01 UTC. */
#ifndef BASE_DATES_H
#define BASE_DATES_H

#include <stdbool.h>

#define DATE_UNITS "days since 1970-01-01"

/* Parses a date such as 2024-02-29. A time of day (13:05 or 13:05:30.5) may follow after a T or a
 * space, and then a zone (Z or +01:00). */
bool date_parse(const char *text, double *days);

typedef struct {
    char text[32];
} DateText;

/* Formats a time in UTC, to the millisecond. The text is empty outside the years 0 to 9999. */
DateText date_text(double days);

#endif
