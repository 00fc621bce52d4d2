#include "smc/fit/fit.h"

#define DESCRIPTOR(name) &fit_##name,

const FitMethod *fit_method_named(const char *name) {
    static const void *const methods[] = {FIT_METHODS(DESCRIPTOR) NULL};
    return find_named(methods, name);
}
