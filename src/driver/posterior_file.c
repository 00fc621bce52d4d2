#include "driver/posterior_file.h"

#include "base/sorting.h"
#include "base/statistics.h"
#include "driver/h5_read.h"
#include "driver/progress.h"
#include "driver/used_data.h"
#include "kernel/algebra.h"
#include "model/law.h"

#include <string.h>
#include <xxhash.h>

Status posterior_read(Arena *arena, const char *path, Place named_at, const Model *model,
                      uint64_t *digest, StoredPosterior *posterior) {
    H5Reader *reader = NULL;
    TRY(h5_open(arena, path, "fit", &reader));
    if (!h5_has(reader, "/posterior"))
        return BAD_INPUT(
            named_at,
            "%s holds no posterior; give the estimates of a maximiser under `parameters`, or with "
            "the --set options that its fit printed. A fit gives a posterior if fit.method is left "
            "out",
            path);
    Names names = h5_read_labels(reader, "/draws/parameter");
    Names priors = h5_read_labels(reader, "/draws/support");
    Values draws = h5_read_values(reader, "/draws/value");
    h5_expect(reader, priors.count == names.count && draws.count % (size_t)names.count == 0 &&
                          draws.count > (size_t)names.count);
    for (size_t i = 0; i < draws.count; i++)
        h5_expect(reader, !isnan(draws.value[i]));
    *posterior = (StoredPosterior){named_at,
                                   names,
                                   ARENA_NEW(arena, NestorLaw, priors.count),
                                   draws.count / (size_t)names.count,
                                   draws.value,
                                   used_data_read(arena, reader, model)};
    for (int i = 0; i < priors.count; i++)
        h5_expect(reader,
                  law_parse(arena, priors.name[i], NOWHERE, &posterior->support[i]) == STATUS_OK);
    bool converged = h5_read_integer(reader, "/", "converged", 0, 1);
    TRY(h5_intact(reader, "run the fit again"));
    if (!converged)
        progress_note("the fit in %s had not converged, so this prior may be wrong", path);
    *digest = XXH3_64bits_withSeed(draws.value, draws.count * sizeof(double), *digest);
    return STATUS_OK;
}

/* Sorts the values. One that has rounded onto the edge of its support is taken as far out. */
static void place_knots(double *value, size_t count, NestorLaw support, double *knot) {
    sort_doubles(value, count);
    for (int i = 0; i < NK_KNOTS; i++) {
        double score = (i - 0.5 * (NK_KNOTS - 1)) / NK_KNOTS_IN_SD;
        double place = fmax(0.5 * erfc(-score * M_SQRT1_2) * (double)count - 0.5, 0);
        size_t below = (size_t)fmin(place, (double)count - 2);
        double position =
            nk_unconstrain(support, value[below] + fmin(place - (double)below, 1) *
                                                       (value[below + 1] - value[below]));
        knot[i] = isfinite(position) ? position : copysign(700, position);
    }
}

void posterior_as_prior(Arena *arena, const StoredPosterior *posterior, Problem *problem) {
    int count = problem->joint.count;
    size_t draws = posterior->draws;
    NestorLaw *support = ARENA_NEW(arena, NestorLaw, count);
    double *root = ARENA_NEW(arena, double, count *count);
    double *knot = ARENA_NEW(arena, double, count *NK_KNOTS);
    Arena scratch = {0};
    double *score = ARENA_NEW(&scratch, double, draws *(size_t)count);
    double *value = ARENA_NEW(&scratch, double, draws);
    for (int i = 0; i < count; i++) {
        int column = names_find(
            posterior->names,
            problem->model->params.elements.name[problem->unknown_place[problem->joint.member[i]]]);
        double *own = NK_ROW(score, i, draws);
        for (size_t j = 0; j < draws; j++)
            value[j] = NK_ROW(posterior->value, j, posterior->names.count)[column];
        support[i] = posterior->support[column];
        sample_normal_scores((Sample){value, draws, 1}, own);
        place_knots(value, draws, support[i], NK_ROW(knot, i, NK_KNOTS));
        double length = sqrt(nk_dot(own, own, (int)draws) + DBL_MIN);
        for (size_t j = 0; j < draws; j++)
            own[j] /= length;
        for (int j = 0; j <= i; j++)
            NK_CELL(root, i, count, j) =
                j == i ? 1 : nk_dot(own, NK_ROW(score, j, draws), (int)draws);
    }
    nk_cholesky(root, count);
    arena_release(&scratch);
    problem->joint = (NkJoint){count, problem->joint.member, support, root, knot};
}
