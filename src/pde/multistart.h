/* The search for a PDE's optima: Fisher scoring from batches of starts, until the best optimum has
 * been reached several times. */
#ifndef PDE_MULTISTART_H
#define PDE_MULTISTART_H

#include "pde/likelihood.h"

typedef struct {
    int starts;     /* at most */
    int iterations; /* at most, for a start */
    bool with_prior;
} SearchPlan;

/* One start. In memory it is followed by its unconstrained parameters, its information matrix and
 * its iterates. */
typedef struct {
    double objective; /* the log-likelihood or the log posterior */
    double halvings;  /* the start fits the first 2^-halvings of the measurements */
    double damping, iterations, recorded, begun, ended;
    double unconverged; /* Newton's method ran out of iterations there */
} MultistartPoint;

typedef struct {
    PdeLikelihood *likelihood;
    SearchPlan plan;
    const double *scale; /* [unknowns] a large but plausible change in each */
    const double *hint;  /* [unknowns] the first start, or NULL */
    struct {
        double count, finished, has_warning;
    } state;
    double *starts;
} Multistart;

/* Adds the search's state to the Resumable's checkpoint fields. */
Multistart *multistart_create(Memory *memory, Resumable *resumable, PdeLikelihood *likelihood,
                              SearchPlan plan);

/* Collective. Iterates each start of the current batch once. Fails if no start has a likelihood. */
Status multistart_step(Multistart *search);

MultistartPoint *multistart_start(const Multistart *search, int index);
double *start_unconstrained(MultistartPoint *start);
double *start_information(const Multistart *search, MultistartPoint *start);

/* iterates[recorded][unknowns + 1] are unconstrained parameters, each followed by its objective.
 * The capacity is twice the plan's iterations. */
double *start_iterates(const Multistart *search, MultistartPoint *start);
void start_record(const Multistart *search, MultistartPoint *start);

/* Lists, best first, the starts that ended at distinct optima within `margin` of the best
 * objective. Returns their count. `index` may be NULL. */
int multistart_optima(const Multistart *search, double margin, double *index);

/* Why a better optimum may well have been missed, or NULL. */
const char *multistart_warning(const Multistart *search);

#endif
