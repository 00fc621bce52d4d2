/* Every key of a run file, with its type, its default and its limits. */
#ifndef CONFIG_SETTING_TABLE_H
#define CONFIG_SETTING_TABLE_H

#include "config/settings.h"

/* CUSTOM marks a key that is read by other code, and not by settings_read. */
typedef enum {
    INTEGER,
    SEED,
    REAL,
    CHOICE,
    METHOD,
    BOOLEAN,
    CHOICES,
    WIDTHS,
    INTERVAL,
    SCHEDULE,
    NAMES,
    TIME_OR_DATE,
    QUANTILES,
    TEXT,
    CUSTOM
} SettingType;

typedef struct {
    const char *path;
    SettingType type;
    size_t offset;
    const char *default_text; /* as a user would write it, or NULL */
    double low, high;
    const char *const *choices;
} Setting;

#define NO_LIMIT 1e300
#define POSITIVE 1e-300

/* Ends with a NULL path. */
extern const Setting setting_table[];

#endif
