/* Every key of a run file, with its type, its default and its limits. */
#ifndef CONFIG_SETTING_TABLE_H
#define CONFIG_SETTING_TABLE_H

#include "config/settings.h"

/* CUSTOM marks a key that is read by other code, and not by settings_read. */
typedef enum {
    WHOLE,
    SEED,
    REAL,
    CHOICE,
    TRUTH,
    CHOICES,
    WIDTHS,
    GAP,
    SCHEDULE,
    NAMES,
    MOMENT,
    LEVELS,
    TEXT,
    ELSEWHERE
} Type;

typedef struct {
    const char *path;
    Type type;
    size_t offset;
    const char *fallback; /* as a user would write it, or NULL */
    double low, high;
    const char *const *choices;
} Setting;

#define ANY_SIZE 1e300
#define ABOVE_ZERO 1e-300

/* Ends with a NULL path. */
extern const Setting setting_table[];

#endif
