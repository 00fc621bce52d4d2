/* The particle set of every filter, whether it follows data (NkFilter) or lies inside a trajectory
 * (NkInnerUpdate). stages.h has the stages of the bootstrap filter on it. */
#ifndef NK_PARTICLES_PARTICLE_SET_H
#define NK_PARTICLES_PARTICLE_SET_H

/* A view of arrays that are stored field by field. `size` is a multiple of NK_VECTOR. */
typedef struct {
    int size;
    double *state; /* [fields][size] the hidden fields inside a trajectory, and all on data */
    /* These two are used only if each particle has its own unknowns. */
    double *unconstrained; /* [unknowns][size] the rows that follow the state's */
    double *value;         /* [unknowns][size] as the model reads them */
    /* [size] unnormalised: log prior + log-likelihood of the earlier steps. NULL on data, where no
     * Metropolis move needs it. */
    double *log_posterior;
    /* The normalised weights are weight_scale x weight[size], except that any up to NK_MIN_WEIGHT
     * count as 0. Inside a trajectory the weights sum to one, and the scale is 1. */
    double *weight;
    double weight_scale;
} NkParticleSet;

#endif
