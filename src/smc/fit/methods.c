#include "smc/fit/fit.h"

#include <string.h>

#define DESCRIPTOR(name) &fit_##name,

const FitMethod *fit_method_named(const char *name) {
    static const FitMethod *const methods[] = {FIT_METHODS(DESCRIPTOR) NULL};
    for (const FitMethod *const *method = methods; name && *method; method++)
        if (strcmp((*method)->name, name) == 0)
            return *method;
    return NULL;
}
