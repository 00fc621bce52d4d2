/* Computes the inputs of a policy network. policy/exported.c.in repeats this for one trajectory. */
#ifndef NK_NETWORK_INPUTS_H
#define NK_NETWORK_INPUTS_H

#include "kernel/particles/paths.h"

/* The number of inputs: the observation, its change since the previous step, the last levels, the
 * step number, and the time if an action chooses it. */
NESTOR_INLINE int nk_history_inputs(int observation_size, int levels, bool timed) {
    return 2 * observation_size + levels + 1 + timed;
}

/* The inner particle set of each trajectory, for a policy that reads its belief. */
typedef struct {
    const double *values; /* [rows][length], starting with the fields: [fields][particles] */
    int particles;
    size_t length; /* of one set, whose last `particles` values are the weights */
} NkInnerSetsView;

/* The arguments of read_inputs. A row is a trajectory's history or, if `sets` has values, one
 * particle's fields. */
typedef struct {
    int rows, step, levels;
    int count, stride; /* inputs to set, and the length of a row of `input` */
    bool compressed;
    NkPaths paths;
    NkInnerSetsView sets;
    const double *centre; /* [count] */
    const double *scale;  /* [count] */
    const float *level;   /* [rows][levels] of the last action */
    float *input;         /* [rows][stride] out */
    double *moments;      /* [count][3] added to: count, sum and squares of the compressed inputs */
} NkInputArgs;

NESTOR_INLINE double nk_raw_input(const NkInputArgs *args, int row, int index) {
    NkInnerSetsView sets = args->sets;
    if (sets.values)
        return NK_ROW(NK_ROW(sets.values, row / sets.particles, sets.length), index,
                      sets.particles)[row % sets.particles];
    int observation_size = args->paths.observation_size;
    int level = index - 2 * observation_size;
    if (level > args->levels)
        return *nk_elapsed(&args->paths, row, args->step);
    if (level >= 0)
        return level < args->levels ? NK_ROW(args->level, row, args->levels)[level]
                                    : (double)args->step;
    const double *now = nk_observation(&args->paths, row, args->step);
    if (index < observation_size)
        return now[index];
    return now[index - observation_size] - now[index - (args->step > 0 ? 2 : 1) * observation_size];
}

/* The C library's vector asinh falls back to scalar code at 0, which is a common input. */
NESTOR_INLINE float nk_asinh(float x) {
    float magnitude = fabsf(x);
    float large = logf(magnitude + (magnitude < 1e9F ? sqrtf(x * x + 1) : magnitude));
    float small = x * (1 - x * x * (1 / 6.0F - x * x * 0.075F));
    return magnitude < 0.1F ? small : copysignf(large, x);
}

/* Sets input `index` of every row to (raw - centre) / scale, or to the asinh of that if
 * `compressed`. The asinh is linear for typical values and logarithmic beyond, so that rare huge
 * observations do not swamp the rest. A missing value is read as the centre. */
NESTOR_INLINE void nk_read_inputs(const NkInputArgs *args, int index) {
    double centre = args->centre[index];
    double inverse = 1 / args->scale[index];
    double moments[3][NK_SIMD_WIDTH] = {{0}};
    NK_SCALAR_LANES (chunk, (args->rows + NK_SIMD_WIDTH - 1) / NK_SIMD_WIDTH) {
        NkRange rows = nk_subrange(chunk, NK_SIMD_WIDTH, args->rows);
        double raw[NK_SIMD_WIDTH];
        for (int i = 0; i < NK_SIMD_WIDTH; i++)
            raw[i] = i < rows.count ? nk_raw_input(args, rows.first + i, index) : NAN;
        float value[NK_SIMD_WIDTH];
        float compressed[NK_SIMD_WIDTH];
        NK_SIMD (i, NK_SIMD_WIDTH) {
            double standardised = (raw[i] - centre) * inverse;
            double present = standardised == standardised ? standardised : 0;
            value[i] = (float)(fabs(present) < 1e30 ? present : copysign(1e30, present));
            compressed[i] = nk_asinh(value[i]);
            moments[0][i] += standardised == standardised ? 1.0 : 0.0;
            moments[1][i] += compressed[i];
            moments[2][i] += (double)compressed[i] * compressed[i];
        }
        const float *result = args->compressed ? compressed : value;
        for (int i = 0; i < rows.count; i++)
            NK_ROW(args->input, rows.first + i, args->stride)[index] = result[i];
    }
    for (int i = 0; i < 3; i++) {
        double partial = 0;
        for (int lane = 0; lane < NK_SIMD_WIDTH; lane++)
            partial += moments[i][lane];
        double total = nk_team_sum(partial);
        if (nk_is_leader())
            NK_ROW(args->moments, index, 3)[i] += total;
    }
}

#endif
