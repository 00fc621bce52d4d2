#include "smc/decide/features.h"

#include "base/statistics.h"
#include "kernel/model/unconstrained.h"
#include "numerics/transforms.h"

enum { PRIOR_DRAWS = 1 << 15, MAX_CATEGORIES = 8 };

/* Sets source[estimands] to the targets' indices among the estimands, and returns their number. */
static int find_targets(const Problem *problem, int *source) {
    int count = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        bool is_pivot = false;
        for (int j = 0; j < problem->derived_targets; j++)
            is_pivot |= problem->derived_target[j].pivot == i;
        if (problem->is_target[i] && !is_pivot)
            source[count++] = i;
    }
    for (int j = 0; j < problem->derived_targets; j++)
        source[count++] = problem->unknowns + problem->derived_target[j].element;
    return count;
}

Features features_for_variance(Arena *arena, const Problem *problem) {
    SCOPED_ARENA(scratch);
    int estimands = problem_estimands(problem);
    int *source = ARENA_NEW(&scratch, int, estimands);
    int count = find_targets(problem, source);
    double *unconstrained = ARENA_NEW(&scratch, double, problem->unknowns);
    double *draws = arena_alloc(&scratch, (size_t)PRIOR_DRAWS * (size_t)estimands, sizeof(double));
    NestorStream stream = nestor_stream(0, 0, (NestorRandomBlock){0});
    for (int i = 0; i < PRIOR_DRAWS; i++) {
        transform_draw_prior(problem, &stream, unconstrained);
        transform_estimands(problem, unconstrained, NK_ROW(draws, i, estimands));
    }
    NkFeature *feature = ARENA_NEW(arena, NkFeature, count);
    for (int i = 0; i < count; i++) {
        double sd = sample_mean_sd((Sample){draws + source[i], PRIOR_DRAWS, (size_t)estimands}).sd;
        feature[i] = (NkFeature){NK_VALUE, source[i], nestor_is_positive(sd) ? sd : 1};
    }
    return (Features){count, feature};
}

static NkFeatureKind kind_of(const Problem *problem, int source) {
    if (source < problem->unknowns)
        return problem_has_joint_prior(problem, source) || problem_is_count(problem, source)
                   ? NK_VALUE
                   : NK_UNCONSTRAINED;
    const NkDerivedTarget *target = problem->derived_target;
    while (target->element != source - problem->unknowns)
        target++;
    return target->floor > 0 ? NK_LOGARITHM : NK_VALUE;
}

Features features_for_information(Arena *arena, const Problem *problem) {
    int *source = ARENA_NEW(arena, int, problem_estimands(problem));
    int targets = find_targets(problem, source);
    NkFeature *feature = ARENA_NEW(arena, NkFeature, targets * MAX_CATEGORIES);
    int count = 0;
    for (int i = 0; i < targets; i++) {
        NestorSupport support = {0};
        if (source[i] < problem->unknowns)
            support = nestor_traits(problem_support(problem, source[i])).support;
        if (!support.discrete || support.high - support.low >= MAX_CATEGORIES)
            feature[count++] = (NkFeature){kind_of(problem, source[i]), source[i], 1};
        else /* the last category follows from the others */
            for (int k = 0; k < support.high - support.low; k++)
                feature[count++] = (NkFeature){NK_INDICATOR, source[i], support.low + k};
    }
    return (Features){count, feature};
}

const NkFeature *features_upload(Memory *memory, Features features) {
    return memory_upload(memory, features.feature, (size_t)features.count, sizeof(NkFeature));
}
