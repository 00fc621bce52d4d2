#include "base/dates.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

bool date_parse(const char *text, double *days) {
    struct tm parts = {0};
    const char *rest = strspn(text, "0123456789") == 4 ? strptime(text, "%Y-%m-%d", &parts) : NULL;
    double seconds = 0;
    if (rest && (*rest == 'T' || *rest == ' ')) {
        rest = strptime(rest + 1, "%H:%M", &parts);
        if (rest && *rest == ':' && strspn(rest + 1, "0123456789") == 2)
            seconds = strtod(rest + 1, (char **)&rest);
        if (rest && *rest)
            rest = strptime(rest, "%z", &parts);
    }
    int day = parts.tm_mday;
    bool in_minute = seconds < 61; /* allowing for a leap second */
    seconds -= (double)parts.tm_gmtoff;
    *days = ((double)timegm(&parts) + seconds) / 86400;
    /* timegm turns the 30th of February into a day of March. */
    return rest && !*rest && parts.tm_mday == day && in_minute;
}

DateText date_text(double days) {
    enum { YEAR_0 = -719528, YEAR_10000 = 2932897, MILLISECONDS_PER_DAY = 86400000 };
    DateText date = {""};
    if (!(days >= YEAR_0 && days < YEAR_10000))
        return date;
    double milliseconds = round(days * MILLISECONDS_PER_DAY);
    time_t seconds = (time_t)floor(milliseconds / 1000);
    int fraction = (int)(milliseconds - 1000 * (double)seconds);
    struct tm parts;
    gmtime_r(&seconds, &parts);
    size_t length = strftime(date.text, sizeof date.text, "%F", &parts);
    if (fmod(milliseconds, MILLISECONDS_PER_DAY) != 0)
        length += strftime(date.text + length, sizeof date.text - length, " %T", &parts);
    if (fraction > 0)
        snprintf(date.text + length, sizeof date.text - length, ".%03d", fraction);
    return date;
}
