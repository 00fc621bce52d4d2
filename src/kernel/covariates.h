/* A model's INPUT: known functions of time, from a table. */
#ifndef NK_COVARIATES_H
#define NK_COVARIATES_H

#include "kernel/lanes.h"

typedef struct {
    int count;
    bool hold;           /* a value lasts until the next time; otherwise the two are joined */
    const double *time;  /* [count] rising */
    const double *value; /* [count][input fields] */
} NkCovariates;

/* A time this near a table's, as a share of the gap there, is that time but for rounding. */
#define NK_TIME_SLACK 1e-6

/* The table must cover the time. */
NESTOR_INLINE void nk_interpolate(const NkCovariates *table, double time, double *out, int width) {
    int before = 0;
    for (int span = table->count - 1; span > 1; span -= span / 2)
        before += table->time[before + span / 2] <= time ? span / 2 : 0;
    int after = before + (table->count > 1);
    double share = after > before
                       ? (time - table->time[before]) / (table->time[after] - table->time[before])
                       : 0;
    share = share > 1 - NK_TIME_SLACK ? 1 : table->hold || share < 0 ? 0 : share;
    const double *earlier = NK_ROW(table->value, before, width);
    const double *later = NK_ROW(table->value, after, width);
    for (int i = 0; i < width; i++)
        out[i] = share == 1 ? later[i] : earlier[i] + share * (later[i] - earlier[i]);
}

#endif
