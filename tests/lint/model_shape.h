/* A copy, for the linters, of the header that src/model/problem.c would generate for
 * nestor_model/nestor_model.h. */
#define NK_PARAMS_SIZE 3
#define NK_STATE_SIZE 2
#define NK_ACTION_SIZE 1
#define NK_OBSERVATION_SIZE 0
#define NK_EACH_ELEMENT(X)
#define NK_INPUT_SIZE 1
#define NK_JOINT 1
#define NK_ARRAY_PRIORS 1
#define NK_DERIVED_SIZE 1
#define NK_DERIVED_TARGETS 1
#define NK_UNKNOWNS 2
#define NK_UNKNOWN_INDICES 0, 2
#define NK_PRIOR_FAMILIES(X) X(NESTOR_LOGNORMAL) X(NESTOR_BETA)
#define NK_FACTOR_LINE 0
#define NK_CONTROL_FIELD (-1)
#define NK_TIED_TIMES 1
#define NK_VARIABLE_INTERVAL 1
#define NK_LINEAR_SIZE 1
#define NK_LINEAR_INDICES 0
#define NK_WITH_EPISODE 1
#define NK_WITH_BOUNDS 1
#define NK_WITH_DESIGN 1
#define NK_WITH_LINEAR 1
#define NK_WITH_BELIEF 1
#define NK_WITH_BOOTSTRAP 1
#define NK_WITH_PER_PARTICLE 1
#define NK_WITH_BACKWARD 1
#define NK_WITH_KALMAN 1
#define NK_WITH_ENSEMBLE 1
#define NK_WITH_GUIDED 1
#define NK_WITH_TWISTED 1
#define NK_WITH_RAO_BLACKWELL 1
#define NK_WITH_NESTED 1
#define NK_WITH_COUPLED 1
#define NK_WITH_UNBIASED 1
#define NK_WITH_RESIDUAL 1
#define NK_WANTED_KERNELS NK_MODEL_KERNELS
#define NK_HAS_INITIAL 1
#define NK_HAS_TRANSITION 1
#define NK_HAS_OBSERVE 0
#define NK_HAS_REWARD 1
#define NK_HAS_IMPULSE 1
#define NK_HAS_DONE 1
#define NK_LOOPS_DONE 0
#define NK_INDEXES_DONE 0
#define NK_HAS_RATE 1
#define NK_LOOPS_RATE 0
#define NK_INDEXES_RATE 1
#define nk_distribution_normal(...) NK_DISTRIBUTION(NORMAL, __VA_ARGS__)
#define nk_distribution_poisson(...) NK_DISTRIBUTION(POISSON, __VA_ARGS__)
#define NK_LOOPS_INITIAL 0
#define NK_INDEXES_INITIAL 0
#define NK_LOOPS_TRANSITION 0
#define NK_INDEXES_TRANSITION 1
#define NK_LOOPS_IMPULSE 0
#define NK_INDEXES_IMPULSE 0
#define NK_LOOPS_OBSERVE 1
#define NK_LOOPS_REWARD 1
#define NK_INDEXES_REWARD 0
