#include "io/hdf5/posterior_file.h"

#include "base/progress.h"
#include "io/format_migration.h"
#include "model/distribution.h"

#include <xxhash.h>

Status posterior_read(Arena *arena, const char *path, Location named_at, const Model *model,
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
    if (names_find(priors, "dirichlet") >= 0)
        return BAD_INPUT(named_at,
                         "%s has shares with a dirichlet prior, and priors_from cannot keep their "
                         "sum at 1; fit all of the data together instead",
                         path);
    Values draws = h5_read_values(reader, "/draws/value");
    h5_expect(reader, priors.count == names.count && draws.count % (size_t)names.count == 0 &&
                          draws.count > (size_t)names.count);
    for (size_t i = 0; i < draws.count; i++)
        h5_expect(reader, !isnan(draws.value[i]));
    *posterior = (StoredPosterior){named_at,
                                   names,
                                   ARENA_NEW(arena, NestorDistribution, priors.count),
                                   draws.count / (size_t)names.count,
                                   draws.value,
                                   migrate_used_data(arena, reader, model),
                                   h5_read_integer(reader, "/", "converged", 0, 1)};
    for (int i = 0; i < priors.count; i++)
        h5_expect(reader, distribution_parse(arena, priors.name[i], NOWHERE,
                                             &posterior->support[i]) == STATUS_OK);
    TRY(h5_intact(reader, "run the fit again"));
    if (!posterior->converged)
        progress_note("the fit in %s had not converged, so this prior may be wrong", path);
    *digest = XXH3_64bits_withSeed(draws.value, draws.count * sizeof(double), *digest);
    return STATUS_OK;
}
