/* What src/model/kernels.c would generate for nestor_model/nestor_model.h, for the linters. */
#define NK_PARAMS_SIZE 3
#define NK_STATE_SIZE 2
#define NK_ACTION_SIZE 1
#define NK_OBSERVATION_SIZE 0
#define NK_UNKNOWNS 2
#define NK_UNKNOWN_PLACES 0, 2
#define NK_PRIOR_FAMILIES(X) X(1) X(7)
#define NK_CAN_LEARN 1
#define NK_HAS_INITIAL 1
#define NK_HAS_TRANSITION 1
#define NK_HAS_OBSERVE 0
#define NK_HAS_REWARD 1
