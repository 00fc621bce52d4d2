#include "numerics/quadratic.h"

#include "base/doubles.h"
#include "base/lapack.h"
#include "kernel/linalg/small_dense.h"

/* The floor on the eigenvalues of minus the Hessian, in whitened coordinates. It gives the
 * quadratic a maximum in every direction. */
static const double MIN_EIGENVALUE = 1e-3;

int quadratic_terms(int fields) {
    return (fields + 1) * (fields + 2) / 2;
}

QuadraticFit quadratic_create(Memory *memory, int fields, int count) {
    int terms = quadratic_terms(fields);
    return (QuadraticFit){fields,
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
static double set_weights(const QuadraticFit *quadratic, const double *value) {
    double *weight = quadratic->weight;
    double max_value = -INFINITY;
    int finite = 0;
    for (int i = 0; i < quadratic->count; i++) {
        finite += nestor_finite(value[i]);
        max_value = nestor_finite(value[i]) && value[i] > max_value ? value[i] : max_value;
    }
    double total = 0;
    double squares = 1;
    for (int tries = 0; finite > 0 && tries < 500 && total * total < 0.5 * finite * squares;
         tries++) {
        double exponent = ldexp(1, -2 * tries);
        total = squares = 0;
        NK_SIMD_SUM (i, quadratic->count, total, squares) {
            weight[i] =
                nestor_finite(value[i]) ? nestor_exp_weight(exponent * (value[i] - max_value)) : 0;
            total += weight[i];
            squares += weight[i] * weight[i];
        }
    }
    scale_doubles(weight, 1 / total, (size_t)quadratic->count);
    return max_value;
}

/* The rows of `design` are 1, the whitened fields, their pairwise products, and last the values.
 * Each particle's column is multiplied by the square root of its weight. */
static void fill_design(const QuadraticFit *quadratic, const double *state, const double *value,
                        double max_value) {
    int fields = quadratic->fields;
    size_t count = (size_t)quadratic->count;
    double *whitened = quadratic->design + count;
    for (int i = 0; i < fields; i++) {
        quadratic->mean[i] =
            nk_weighted_mean(NK_ROW(state, i, count), quadratic->weight, quadratic->count);
        for (int j = 0; j <= i; j++)
            quadratic->cholesky[i * fields + j] = nk_weighted_covariance(
                NK_ROW(state, i, count), quadratic->mean[i], NK_ROW(state, j, count),
                quadratic->mean[j], quadratic->weight, quadratic->count);
        /* A variance as small as the rounding error of the mean counts as 0. */
        double *variance = &quadratic->cholesky[i * fields + i];
        *variance = *variance > 1e-24 * quadratic->mean[i] * quadratic->mean[i] ? *variance : 0;
    }
    nk_cholesky_semidefinite(quadratic->cholesky, fields);
    double *product = NK_ROW(whitened, fields, count);
    for (int i = 0; i < fields; i++) {
        const double *cholesky_row = NK_ROW(quadratic->cholesky, i, fields);
        double *field_row = NK_ROW(whitened, i, count);
        for (size_t k = 0; k < count; k++)
            field_row[k] = NK_ROW(state, i, count)[k] - quadratic->mean[i];
        for (int j = 0; j < i; j++)
            add_doubles(field_row, -cholesky_row[j], NK_ROW(whitened, j, count), count);
        scale_doubles(field_row, cholesky_row[i] > 0 ? 1 / cholesky_row[i] : 0, count);
        for (int j = 0; j <= i; j++, product += count)
            for (size_t k = 0; k < count; k++)
                product[k] = field_row[k] * NK_ROW(whitened, j, count)[k];
    }
    for (size_t k = 0; k < count; k++) {
        quadratic->design[k] = sqrt(quadratic->weight[k]);
        product[k] = quadratic->weight[k] > 0 ? value[k] - max_value : 0;
    }
    for (double *row = whitened; row <= product; row += count)
        for (size_t k = 0; k < count; k++)
            row[k] *= quadratic->design[k];
}

/* Solves the normal equations, and returns the coefficients. The last row of the Gram matrix's
 * Cholesky factor is the right-hand side after forward substitution. */
static const double *solve_least_squares(const QuadraticFit *quadratic) {
    int size = quadratic->terms + 1;
    double *gram = quadratic->gram;
    double *coefficient = NK_ROW(gram, quadratic->terms, size);
    multiply_by_transpose(quadratic->design, size, quadratic->design, size, quadratic->count, gram);
    for (int i = 0; i < quadratic->terms; i++)
        gram[i * size + i] += 1e-10;
    nk_cholesky_semidefinite(gram, size);
    nk_back_substitute(gram, size, coefficient, quadratic->terms);
    return coefficient;
}

void quadratic_fit(const QuadraticFit *quadratic, const double *state, const double *value,
                   double *twist) {
    int fields = quadratic->fields;
    double *eigenvector = quadratic->hessian;
    double *eigenvalue = NK_ROW(eigenvector, fields, fields);
    double *offset = NK_ROW(twist, fields, fields);
    double max_value = set_weights(quadratic, value);
    if (max_value == -INFINITY)
        return;
    fill_design(quadratic, state, value, max_value);
    const double *linear = solve_least_squares(quadratic) + 1;
    const double *second_order = linear + fields;
    for (int i = 0; i < fields; i++)
        for (int j = 0; j <= i; j++)
            eigenvector[i * fields + j] = eigenvector[j * fields + i] =
                (i == j ? -2 : -1) * *second_order++;
    if (!nestor_finite(nk_dot(eigenvector, eigenvector, fields * fields)))
        return;
    symmetric_eigen(fields, eigenvector, eigenvalue);
    for (int i = 0; i < fields; i++) {
        double *row = NK_ROW(twist, i, fields);
        double sqrt_eigenvalue = sqrt(fmax(eigenvalue[i], MIN_EIGENVALUE));
        for (int j = 0; j < fields; j++)
            row[j] = sqrt_eigenvalue * eigenvector[i * fields + j];
        nk_back_substitute(quadratic->cholesky, fields, row, fields);
        offset[i] = nk_dot(NK_ROW(eigenvector, i, fields), linear, fields) / sqrt_eigenvalue +
                    nk_dot(row, quadratic->mean, fields);
    }
}
