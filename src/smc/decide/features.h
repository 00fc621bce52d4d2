/* Describes a design's targets as features, for the criteria that work with covariances. Nothing
 * here is collective. */
#ifndef SMC_DECIDE_FEATURES_H
#define SMC_DECIDE_FEATURES_H

#include "model/problem.h"

typedef struct {
    int count;
    const NkFeature *feature; /* [count] on the host */
} Features;

/* Each target, in units of its prior's sd. */
Features features_for_variance(Arena *arena, const Problem *problem);

/* Each target on the scale where its posterior is most nearly normal, or as indicators if it is a
 * category. */
Features features_for_information(Arena *arena, const Problem *problem);

const NkFeature *features_upload(Memory *memory, Features features);

#endif
