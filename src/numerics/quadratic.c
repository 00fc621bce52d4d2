#include "numerics/quadratic.h"

#include "base/doubles.h"
#include "base/lapack.h"
#include "kernel/linalg/algebra.h"

/* The floor on the eigenvalues of minus the Hessian, in whitened coordinates. It gives the
 * quadratic a maximum in every direction. */
static const double MIN_CURVATURE = 1e-3;

int quadratic_terms(int fields) {
    return (fields + 1) * (fields + 2) / 2;
}

Quadratic quadratic_create(Memory *memory, int fields, int count) {
    int terms = quadratic_terms(fields);
    return (Quadratic){fields,
                       count,
                       terms,
                       HOST_ARRAY(memory, double, 1, count),
                       HOST_ARRAY(memory, double, terms + 1, count),
                       HOST_ARRAY(memory, double, terms + 1, terms + 1),
                       HOST_ARRAY(memory, double, 1, fields),
                       HOST_ARRAY(memory, double, fields, fields),
                       HOST_ARRAY(memory, double, fields + 1, fields)};
}

/* The fit matters most where the function is high, so the weights are exp(exponent x value). The
 * exponent is the largest of 1, 1/4, 1/16... that keeps an ESS of half the particles. Returns the
 * largest value. */
static double weigh(const Quadratic *quadratic, const double *height) {
    double *weight = quadratic->weight;
    double peak = -INFINITY;
    int finite = 0;
    for (int i = 0; i < quadratic->count; i++) {
        finite += nestor_finite(height[i]);
        peak = nestor_finite(height[i]) && height[i] > peak ? height[i] : peak;
    }
    double total = 0;
    double squares = 1;
    for (int tries = 0; finite > 0 && tries < 500 && total * total < 0.5 * finite * squares;
         tries++) {
        double power = ldexp(1, -2 * tries);
        total = squares = 0;
        NK_SIMD_SUM (i, quadratic->count, total, squares) {
            weight[i] =
                nestor_finite(height[i]) ? nestor_exp_weight(power * (height[i] - peak)) : 0;
            total += weight[i];
            squares += weight[i] * weight[i];
        }
    }
    scale_doubles(weight, 1 / total, (size_t)quadratic->count);
    return peak;
}

/* The rows of `design` are 1, the whitened fields, their pairwise products, and last the values.
 * Each particle's column is multiplied by the square root of its weight. */
static void fill_design(const Quadratic *quadratic, const double *state, const double *height,
                        double peak) {
    int fields = quadratic->fields;
    size_t count = (size_t)quadratic->count;
    double *white = quadratic->design + count;
    for (int i = 0; i < fields; i++) {
        quadratic->mean[i] =
            nk_weighted_mean(NK_ROW(state, i, count), quadratic->weight, quadratic->count);
        for (int j = 0; j <= i; j++)
            quadratic->root[i * fields + j] = nk_weighted_covariance(
                NK_ROW(state, i, count), quadratic->mean[i], NK_ROW(state, j, count),
                quadratic->mean[j], quadratic->weight, quadratic->count);
        /* A variance as small as the rounding error of the mean counts as 0. */
        double *variance = &quadratic->root[i * fields + i];
        *variance = *variance > 1e-24 * quadratic->mean[i] * quadratic->mean[i] ? *variance : 0;
    }
    nk_cholesky_of_singular(quadratic->root, fields);
    double *product = NK_ROW(white, fields, count);
    for (int i = 0; i < fields; i++) {
        const double *root = NK_ROW(quadratic->root, i, fields);
        double *own = NK_ROW(white, i, count);
        for (size_t k = 0; k < count; k++)
            own[k] = NK_ROW(state, i, count)[k] - quadratic->mean[i];
        for (int j = 0; j < i; j++)
            add_doubles(own, -root[j], NK_ROW(white, j, count), count);
        scale_doubles(own, root[i] > 0 ? 1 / root[i] : 0, count);
        for (int j = 0; j <= i; j++, product += count)
            for (size_t k = 0; k < count; k++)
                product[k] = own[k] * NK_ROW(white, j, count)[k];
    }
    for (size_t k = 0; k < count; k++) {
        quadratic->design[k] = sqrt(quadratic->weight[k]);
        product[k] = quadratic->weight[k] > 0 ? height[k] - peak : 0;
    }
    for (double *row = white; row <= product; row += count)
        for (size_t k = 0; k < count; k++)
            row[k] *= quadratic->design[k];
}

/* Solves the normal equations, and returns the coefficients. The last row of the Gram matrix's
 * Cholesky factor is the right-hand side after forward substitution. */
static const double *regress(const Quadratic *quadratic) {
    int size = quadratic->terms + 1;
    double *gram = quadratic->gram;
    double *coefficient = NK_ROW(gram, quadratic->terms, size);
    products_of_rows(quadratic->design, size, quadratic->design, size, quadratic->count, gram);
    for (int i = 0; i < quadratic->terms; i++)
        gram[i * size + i] += 1e-10;
    nk_cholesky_of_singular(gram, size);
    for (int i = quadratic->terms - 1; i >= 0; i--) {
        coefficient[i] = gram[i * size + i] > 0 ? coefficient[i] / gram[i * size + i] : 0;
        add_doubles(coefficient, -coefficient[i], NK_ROW(gram, i, size), (size_t)i);
    }
    return coefficient;
}

void quadratic_fit(const Quadratic *quadratic, const double *state, const double *height,
                   double *twist) {
    int fields = quadratic->fields;
    double *axis = quadratic->curvature;
    double *value = NK_ROW(axis, fields, fields);
    double *offset = NK_ROW(twist, fields, fields);
    double peak = weigh(quadratic, height);
    if (peak == -INFINITY)
        return;
    fill_design(quadratic, state, height, peak);
    const double *linear = regress(quadratic) + 1;
    const double *square = linear + fields;
    for (int i = 0; i < fields; i++)
        for (int j = 0; j <= i; j++)
            axis[i * fields + j] = axis[j * fields + i] = (i == j ? -2 : -1) * *square++;
    if (!nestor_finite(nk_dot(axis, axis, fields * fields)))
        return;
    symmetric_eigen(fields, axis, value);
    for (int i = 0; i < fields; i++) {
        double *slope = NK_ROW(twist, i, fields);
        double sharpness = sqrt(fmax(value[i], MIN_CURVATURE));
        for (int j = fields - 1; j >= 0; j--) {
            slope[j] = sharpness * axis[i * fields + j];
            for (int k = j + 1; k < fields; k++)
                slope[j] -= quadratic->root[k * fields + j] * slope[k];
            double pivot = quadratic->root[j * fields + j];
            slope[j] = pivot > 0 ? slope[j] / pivot : 0;
        }
        offset[i] = nk_dot(NK_ROW(axis, i, fields), linear, fields) / sharpness +
                    nk_dot(slope, quadratic->mean, fields);
    }
}
