#include "smc/smooth/smoothers.h"

#include <string.h>

#define DESCRIPTOR(name) &smoother_##name,

const Smoother *smoother_named(const char *name) {
    static const Smoother *const methods[] = {SMOOTHERS(DESCRIPTOR) NULL};
    for (const Smoother *const *method = methods; name && *method; method++)
        if (strcmp((*method)->name, name) == 0)
            return *method;
    return NULL;
}
