/* The prior of one unknown over one step: an integrated Wiener or a Matérn process.
 *
 * Its state is a Nordsieck vector of order + 1 "parts". Part i is h^i / i! times the ith
 * derivative, so that all have the unknown's units, and time is counted in steps. */
#ifndef PDE_PROCESS_H
#define PDE_PROCESS_H

#include <stddef.h>

enum { PROCESS_MAX_ORDER = 4, PROCESS_MAX_PARTS = PROCESS_MAX_ORDER + 1 };

/* A matrix over the parts of a state. Unused rows and columns are zero. */
typedef struct {
    double at[PROCESS_MAX_PARTS][PROCESS_MAX_PARTS];
} SmallMatrix;

typedef struct {
    int order, parts;
    double rate;                           /* the Matérn's lambda h; 0 is the Wiener process */
    SmallMatrix transition, noise;         /* A and Q */
    SmallMatrix noise_cholesky, precision; /* chol(Q) and 1 / Q */
    SmallMatrix adjoint_precision;         /* A' / Q */
} Process;

Process process_create(int order, double rate);

/* The distribution of the unknown within a step, given the states at the step's ends. */
typedef struct {
    double before[PROCESS_MAX_PARTS], after[PROCESS_MAX_PARTS]; /* their weights in the mean */
    double variance;
} Bridge;

Bridge process_bridge(const Process *process, double fraction);

/* A Kalman filter step that observes one part exactly. Updates the covariance, sets gain[parts],
 * and returns the innovation's variance. */
double process_observe(const Process *process, int part, SmallMatrix *covariance, double *gain);

/* out[parts][length] += alpha matrix in[parts][length]. `in` and `out` may not overlap. */
void process_multiply(const Process *process, double alpha, const SmallMatrix *matrix,
                      const double *in, double *out, size_t length);

SmallMatrix small_product(SmallMatrix left, SmallMatrix right);
SmallMatrix small_transpose(SmallMatrix matrix);
SmallMatrix small_sum(SmallMatrix left, double alpha, SmallMatrix right);

#endif
