#include "driver/data/moment.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

bool moment_parse(const char *text, double *days) {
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
    seconds -= (double)parts.tm_gmtoff;
    *days = ((double)timegm(&parts) + seconds) / 86400;
    /* timegm turns the 30th of February into a day of March. */
    return rest && !*rest && parts.tm_mday == day;
}
