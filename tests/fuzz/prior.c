/* Fuzzes the parser of one distribution, as written under `priors`. */
#include "model/distribution.h"
#include "test_doubles.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    NestorDistribution distribution;
    if (accepted(
            distribution_parse(&arena, arena_copy(&arena, data, size), NOWHERE, &distribution))) {
        double value = 0;
        REQUIRE(!distribution_is_degenerate(distribution, &value) || !isnan(value));
        /* A fit stores its priors as text, for priors_from. */
        NestorDistribution again;
        REQUIRE(distribution_parse(&arena, distribution_text(&arena, distribution), NOWHERE,
                                   &again) == STATUS_OK);
        REQUIRE(again.family == distribution.family && again.a == distribution.a &&
                again.b == distribution.b && again.c == distribution.c);
    }
    arena_release(&arena);
    return 0;
}
