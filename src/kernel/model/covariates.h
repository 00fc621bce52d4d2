/* Interpolates a model's INPUT: covariates, which are known functions of time, given as a table. */
#ifndef NK_MODEL_COVARIATES_H
#define NK_MODEL_COVARIATES_H

#include "kernel/lanes.h"

typedef struct {
    int count;
    bool hold;           /* piecewise constant; otherwise piecewise linear */
    const double *time;  /* [count] the knots, in non-decreasing order */
    const double *value; /* [count][input fields] */
} NkCovariates;

/* A time counts as equal to a knot if it is within this fraction of the spacing of the knots
 * there. */
#define NK_TIME_TOLERANCE 1e-6

/* The last knot at or before `time`, but at most the table's last but one. */
NESTOR_INLINE int nk_knot_before(const NkCovariates *table, double time) {
    int before = 0;
    for (int span = table->count - 1; span > 1; span -= span / 2)
        before += table->time[before + span / 2] <= time ? span / 2 : 0;
    return before;
}

/* The first knot that lies between `from` and `to` by more than the tolerance, or else `to`. */
NESTOR_INLINE double nk_next_knot(const NkCovariates *table, double from, double to) {
    for (int i = nk_knot_before(table, from) + 1; i < table->count; i++) {
        double tolerance = NK_TIME_TOLERANCE * (table->time[i] - table->time[i - 1]);
        if (table->time[i] >= from + tolerance)
            return to - table->time[i] > NK_TIME_TOLERANCE * (to - from) ? table->time[i] : to;
    }
    return to;
}

/* Sets out[width] to the covariates at `time`, which the table must cover. Of several knots at one
 * time, the last applies. */
NESTOR_INLINE void nk_interpolate(const NkCovariates *table, double time, double *out, int width) {
    int before = nk_knot_before(table, time);
    int after = before + (table->count > 1);
    double span = table->time[after] - table->time[before];
    double fraction = span > 0 ? (time - table->time[before]) / span : 1;
    fraction = fraction > 1 - NK_TIME_TOLERANCE ? 1 : table->hold || fraction < 0 ? 0 : fraction;
    const double *earlier = NK_ROW(table->value, before, width);
    const double *later = NK_ROW(table->value, after, width);
    for (int i = 0; i < width; i++)
        out[i] = fraction == 1 ? later[i] : earlier[i] + fraction * (later[i] - earlier[i]);
}

#endif
