/* What src/model/problem.c would generate for nestor_model/nestor_model.h, for the linters. */
#define NK_PARAMS_SIZE 3
#define NK_STATE_SIZE 2
#define NK_ACTION_SIZE 1
#define NK_OBSERVATION_SIZE 0
#define NK_INPUT_SIZE 1
#define NK_JOINT 1
#define NK_UNKNOWNS 2
#define NK_UNKNOWN_PLACES 0, 2
#define NK_PRIOR_FAMILIES(X) X(1) X(7)
#define NK_TIMED 1
#define NK_WITH_EPISODE 1
#define NK_WITH_BOUNDS 1
#define NK_WITH_DESIGN 1
#define NK_WITH_LINEAR 1
#define NK_WITH_BELIEF 1
#define NK_WITH_SWARM 1
#define NK_WITH_VARIED 1
#define NK_WITH_RETRACING 1
#define NK_WITH_KALMAN 1
#define NK_WANTED_KERNELS(X)                                                                       \
    NK_EPISODE_KERNELS(X)                                                                          \
    NK_BOUNDS_KERNELS(X)                                                                           \
    NK_DESIGN_KERNELS(X)                                                                           \
    NK_LINEAR_KERNELS(X)                                                                           \
    NK_BELIEF_KERNELS(X)                                                                           \
    NK_SWARM_KERNELS(X) NK_VARIED_KERNELS(X) NK_RETRACING_KERNELS(X) NK_KALMAN_KERNELS(X)
#define NK_HAS_INITIAL 1
#define NK_HAS_TRANSITION 1
#define NK_HAS_OBSERVE 0
#define NK_HAS_REWARD 1
