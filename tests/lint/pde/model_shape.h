/* What src/model/kernels.c would generate for nestor_model/nestor_model.h, for the linters. */
#define NK_DIMENSIONS 2
#define NK_FIELDS 2
#define NK_HAS_INITIAL 0
#define NK_HAS_BOUNDARY 0
#define NK_HAS_FLUX 1
#define NK_HAS_RATE 0
#define NK_LOOPS_FLUX 0
#define NK_INDEXES_FLUX 1
#define NK_PARAMETERS 1
#define NK_EACH_FIELD(X) X(0) X(1)
#define NK_EACH_ZERO_PARAMETER(X) X(0)
