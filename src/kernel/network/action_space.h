/* What each action may be. A policy works in levels: a scalar action has one, on a normalised scale
 * where -1 and 1 are the ends of its range, and a categorical action has one for each option. */
#ifndef NK_NETWORK_ACTION_SPACE_H
#define NK_NETWORK_ACTION_SPACE_H

#include "kernel/lanes.h"

typedef enum { NK_LINEAR_SCALE, NK_LOG_SCALE, NK_UNBOUNDED } NkActionScale;

/* NK_VALUES and NK_CHOICES have a list of options. Those of NK_VALUES increase, and those of
 * NK_CHOICES are 0, 1, 2 and so on. */
typedef enum { NK_CONTINUOUS, NK_INTEGER, NK_VALUES, NK_CHOICES } NkActionKind;

typedef struct {
    double low, high; /* the actions at levels -1 and 1; only an unbounded one goes beyond */
    NkActionScale scale;
    NkActionKind kind;
    int options, first_option; /* its part of the table of options */
    int first_level;
} NkActionRange;

typedef struct {
    int size, levels, options;
    const NkActionRange *range; /* [size] */
    const double *option;       /* [options] */
} NkActionSpace;

/* A longer list of values is learnt faster as one level, by which neighbours share what is learnt
 * about either. */
enum { NK_MAX_CATEGORICAL_VALUES = 16 };

NESTOR_INLINE bool nk_is_categorical(NkActionRange range) {
    return range.kind == NK_CHOICES ||
           (range.kind == NK_VALUES && range.options <= NK_MAX_CATEGORICAL_VALUES);
}

NESTOR_INLINE int nk_level_count(NkActionRange range) {
    return nk_is_categorical(range) ? range.options : 1;
}

NESTOR_INLINE float nk_level_limit(NkActionRange range) {
    return range.scale == NK_UNBOUNDED ? 1e30F : 1;
}

/* The number of values that an action has; infinite if it is continuous. */
NESTOR_INLINE double nk_action_values(NkActionRange range) {
    if (range.options > 0)
        return range.options;
    return range.kind == NK_INTEGER || range.low == range.high ? range.high - range.low + 1
                                                               : INFINITY;
}

NESTOR_INLINE double nk_clamp_level(NkActionRange range, double level) {
    return nestor_clamp(level, -nk_level_limit(range), nk_level_limit(range));
}

/* The best actions are often at their bounds, so a fifth of the levels are. */
NESTOR_INLINE double nk_random_level(NkActionRange range, uint64_t word) {
    if (range.scale == NK_UNBOUNDED)
        return nestor_normal_from_bits(word);
    double half_width = range.options > 0 ? 1 : 1.25;
    return nk_clamp_level(range, half_width * (2 * nestor_uniform64(word) - 1));
}

/* The option whose equal share of [-1, 1] holds the level. */
NESTOR_INLINE int nk_option_at(NkActionRange range, double level) {
    return (int)nestor_clamp((0.5 + 0.5 * level) * range.options, 0, range.options - 1);
}

/* Maps a level in [-1, 1] onto the range. Rounding never takes the action outside the range.
 * policy/exported.c.in repeats this. */
NESTOR_INLINE double nk_action_at(const NkActionSpace *space, int action, double level) {
    NkActionRange range = space->range[action];
    if (range.options > 0)
        return space->option[range.first_option + nk_option_at(range, level)];
    if (range.scale == NK_UNBOUNDED)
        return level * range.high;
    /* The ends of a range of whole numbers get as wide a share as the others. */
    double margin = range.kind == NK_INTEGER ? 0.5 : 0;
    double low = range.low - margin;
    double high = range.high + margin;
    double fraction = 0.5 + 0.5 * level;
    double value = range.scale == NK_LOG_SCALE
                       ? exp((1 - fraction) * log(low) + fraction * log(high))
                       : (1 - fraction) * low + fraction * high;
    value = range.kind == NK_INTEGER ? floor(value + 0.5) : value;
    if (level >= 1 || value > range.high)
        return range.high;
    return level > -1 && value > range.low ? value : range.low;
}

/* A level at which nk_action_at gives this value, or the nearest that it can. */
NESTOR_INLINE double nk_level_of(const NkActionSpace *space, int action, double value) {
    NkActionRange range = space->range[action];
    int option = 0;
    while (option < range.options - 1 && space->option[range.first_option + option] < value)
        option++;
    if (range.options > 0)
        return (2 * option + 1.0) / range.options - 1;
    if (range.scale == NK_UNBOUNDED)
        return value / range.high;
    double margin = range.kind == NK_INTEGER ? 0.5 : 0;
    double low = range.low - margin;
    double high = range.high + margin;
    double fraction = range.scale == NK_LOG_SCALE ? log(value / low) / log(high / low)
                                                  : (value - low) / (high - low);
    return fraction > 0 ? nestor_min(2 * fraction - 1, 1) : -1;
}

#endif
