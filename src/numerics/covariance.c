#include "numerics/covariance.h"

#include "base/arena.h"
#include "base/doubles.h"
#include "base/lapack.h"
#include "kernel/linalg/small_dense.h"

SampleWeight lane_sample_weight(LaneSample sample) {
    const double *weight = (const double *)sample.weight;
    double total = 0;
    double squares = 0;
    NK_SIMD_SUM (i, sample.groups * NK_VECTOR, total, squares) {
        total += weight[i];
        squares += weight[i] * weight[i];
    }
    return (SampleWeight){total, total > 0 ? total * total / squares : 0};
}

CPU_DISPATCH void lane_sample_moments(LaneSample sample, double *mean, double *covariance) {
    SCOPED_ARENA(arena);
    Lanes *sqrt_weight = ARENA_NEW(&arena, Lanes, sample.groups);
    Lanes *centred = ARENA_NEW(&arena, Lanes, (size_t)sample.size * (size_t)sample.groups);
    double inverse_total = 1 / lane_sample_weight(sample).total;
    for (int group = 0; group < sample.groups; group++) {
        EACH_LANE(lane) {
            sqrt_weight[group].at[lane] = sqrt(inverse_total * sample.weight[group].at[lane]);
        }
    }
    for (int i = 0; i < sample.size; i++) {
        Lanes *column = NK_ROW(centred, i, sample.groups);
        Lanes sum = lanes_of(0);
        for (int group = 0; group < sample.groups; group++) {
            EACH_LANE(lane) {
                double value = NK_CELL(sample.point, group, sample.size, i).at[lane];
                column[group].at[lane] = sqrt_weight[group].at[lane] > 0 ? value : 0;
                sum.at[lane] += sample.weight[group].at[lane] * column[group].at[lane];
            }
        }
        double total = 0;
        for (int lane = 0; lane < NK_VECTOR; lane++)
            total += sum.at[lane];
        const double centre = mean[i] = inverse_total * total;
        for (int group = 0; group < sample.groups; group++) {
            EACH_LANE(lane) {
                column[group].at[lane] =
                    sqrt_weight[group].at[lane] * (column[group].at[lane] - centre);
            }
        }
    }
    multiply_by_transpose((double *)centred, sample.size, (double *)centred, sample.size,
                          sample.groups * NK_VECTOR, covariance);
}

double covariance_factorise(int size, double *covariance) {
    double log_determinant = nk_cholesky(covariance, size);
    for (int i = 0; i < size; i++)
        clear_doubles(NK_ROW(covariance, i, size) + i + 1, (size_t)(size - 1 - i));
    return log_determinant;
}
