/* Every key of a run file, with its type, its default and its limits. */
#ifndef CONFIG_SETTING_TABLE_H
#define CONFIG_SETTING_TABLE_H

#include "config/settings.h"

typedef enum {
    INTEGER,
    SEED,
    REAL,
    CHOICE, /* stored as an index into `choices` */
    METHOD, /* stored as the name, or NULL if it is omitted or "auto" */
    BOOLEAN,
    CHOICES, /* a subset of `choices`, stored as a bit mask */
    LAYER_WIDTHS,
    TIME_INTERVAL, /* a duration, or the action that sets it */
    SCHEDULE,      /* a number, or [first, last] */
    SUBTREE,       /* stored as its node, which is checked against the model later */
    TIME_OR_DATE,
    QUANTILES,
    TEXT,  /* one name */
    CUSTOM /* read by other code, and not by settings_read */
} SettingType;

typedef struct {
    const char *path; /* as in "fit.method" */
    SettingType type;
    size_t offset; /* in Settings */
    /* As a user would write it, or NULL. A default of auto, gap or all may also be given, and is
     * stored as NaN for a REAL, and as a value below `low` for an INTEGER. */
    const char *default_text;
    double low, high;           /* inclusive */
    const char *const *choices; /* ends with NULL */
} Setting;

#define NO_LIMIT 1e300
#define POSITIVE 1e-300 /* a `low` that excludes 0 */

/* Ends with a NULL path. */
extern const Setting setting_table[];

#endif
