/* A model's INPUT: known functions of time, from a table. */
#ifndef NK_MODEL_COVARIATES_H
#define NK_MODEL_COVARIATES_H

#include "kernel/lanes.h"

typedef struct {
    int count;
    bool hold;           /* a value lasts until the next time; otherwise the two are joined */
    const double *time;  /* [count] never falling */
    const double *value; /* [count][input fields] */
} NkCovariates;

/* A time this near a table's, as a share of the gap there, is that time but for rounding. */
#define NK_TIME_SLACK 1e-6

/* The last knot that is not after the time, short of the table's last. */
NESTOR_INLINE int nk_knot_before(const NkCovariates *table, double time) {
    int before = 0;
    for (int span = table->count - 1; span > 1; span -= span / 2)
        before += table->time[before + span / 2] <= time ? span / 2 : 0;
    return before;
}

/* The first knot that lies between two times by more than rounding, or else the later time. */
NESTOR_INLINE double nk_next_knot(const NkCovariates *table, double from, double to) {
    for (int i = nk_knot_before(table, from) + 1; i < table->count; i++) {
        double slack = NK_TIME_SLACK * (table->time[i] - table->time[i - 1]);
        if (table->time[i] >= from + slack)
            return to - table->time[i] > NK_TIME_SLACK * (to - from) ? table->time[i] : to;
    }
    return to;
}

/* The table must cover the time. Of knots that share it, the last holds. */
NESTOR_INLINE void nk_interpolate(const NkCovariates *table, double time, double *out, int width) {
    int before = nk_knot_before(table, time);
    int after = before + (table->count > 1);
    double span = table->time[after] - table->time[before];
    double share = span > 0 ? (time - table->time[before]) / span : 1;
    share = share > 1 - NK_TIME_SLACK ? 1 : table->hold || share < 0 ? 0 : share;
    const double *earlier = NK_ROW(table->value, before, width);
    const double *later = NK_ROW(table->value, after, width);
    for (int i = 0; i < width; i++)
        out[i] = share == 1 ? later[i] : earlier[i] + share * (later[i] - earlier[i]);
}

#endif
