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
#define NK_MARGINALS 1
#define NK_MARGINAL_PLACES 0
#define NK_WITH_EPISODE 1
#define NK_WITH_BOUNDS 1
#define NK_WITH_DESIGN 1
#define NK_WITH_LINEAR 1
#define NK_WITH_BELIEF 1
#define NK_WITH_SWARM 1
#define NK_WITH_VARIED 1
#define NK_WITH_RETRACING 1
#define NK_WITH_KALMAN 1
#define NK_WITH_ENSEMBLE 1
#define NK_WITH_GUIDED 1
#define NK_WITH_TWISTED 1
#define NK_WITH_MARGINAL 1
#define NK_WITH_NESTED 1
#define NK_WITH_COUPLED 1
#define NK_WITH_UNBIASED 1
#define NK_WITH_RESIDUAL 1
#define NK_WANTED_KERNELS NK_MODEL_KERNELS
#define NK_HAS_INITIAL 1
#define NK_HAS_TRANSITION 1
#define NK_HAS_OBSERVE 0
#define NK_HAS_REWARD 1
