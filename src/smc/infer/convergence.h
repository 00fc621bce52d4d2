/* How well Markov chains have mixed (Vehtari, Gelman, Simpson, Carpenter and Burkner, 2021). */
#ifndef SMC_INFER_CONVERGENCE_H
#define SMC_INFER_CONVERGENCE_H

#define MOST_RHAT 1.05
enum { FEWEST_EFFECTIVE = 100 };

typedef struct {
    double rhat; /* of split chains, by rank: the worse of the values' and their distances' */
    double ess;  /* in the bulk */
} Mixing;

/* For value[draws][chains]. NaN if they are too few, or never change. */
Mixing chains_mixing(const double *value, int draws, int chains);

#endif
