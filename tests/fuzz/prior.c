/* One distribution, as under `priors`. */
#include "model/distribution.h"
#include "surroundings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    NestorLaw law;
    if (taken(law_parse(&arena, arena_copy(&arena, data, size), NOWHERE, &law))) {
        double value = 0;
        REQUIRE(!law_is_certain(law, &value) || !isnan(value));
        /* A fit stores its priors as text, for priors_from. */
        NestorLaw again;
        REQUIRE(law_parse(&arena, law_text(&arena, law), NOWHERE, &again) == STATUS_OK);
        REQUIRE(again.family == law.family && again.a == law.a && again.b == law.b &&
                again.c == law.c);
    }
    arena_release(&arena);
    return 0;
}
