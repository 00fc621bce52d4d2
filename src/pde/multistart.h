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

/* It is followed in memory by its position, its information matrix and its iterates. */
typedef struct {
    double objective; /* the log-likelihood or the log posterior */
    double halvings;  /* of the number of measurements that it is fitted to for now */
    double damping, iterations, recorded, begun, ended;
    double unsettled; /* Newton's method ran out of iterations there */
} Start;

typedef struct {
    PdeLikelihood *likelihood;
    SearchPlan plan;
    const double *unit; /* [unknowns] a large but sane change in each */
    const double *hint; /* [unknowns] the first start, or NULL */
    struct {
        double count, finished, is_doubtful;
    } state;
    double *starts;
} Multistart;

/* Adds its state to the course's. */
Multistart *multistart_create(Memory *memory, Resumable *resumable, PdeLikelihood *likelihood,
                              SearchPlan plan);

/* Collective. An iteration of each start in the batch. Fails if no start has a likelihood. */
Status multistart_step(Multistart *search);

Start *multistart_start(const Multistart *search, int index);
double *start_position(Start *start);
double *start_information(const Multistart *search, Start *start);

/* iterates[recorded][unknowns + 1] are positions with their objectives. There is room for twice the
 * plan's iterations. */
double *start_iterates(const Multistart *search, Start *start);
void start_record(const Multistart *search, Start *start);

/* Lists the starts that ended at different optima within `depth` of the best, from the highest
 * down. Returns how many they are. */
int multistart_optima(const Multistart *search, double depth, int *index);

/* Why a better optimum may well have been missed, or NULL. */
const char *multistart_doubt(const Multistart *search);

#endif
