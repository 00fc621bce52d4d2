#include "smc/filter/methods.h"

#include <string.h>

#define DESCRIPTOR(name) &filter_##name,

const FilterMethod *filter_method_named(const char *name) {
    static const FilterMethod *const methods[] = {FILTER_METHODS(DESCRIPTOR) NULL};
    for (const FilterMethod *const *method = methods; name && *method; method++)
        if (strcmp((*method)->name, name) == 0)
            return *method;
    return NULL;
}
