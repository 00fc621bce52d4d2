#include "smc/smooth/smoothers.h"

#define DESCRIPTOR(name) &smoother_##name,

const Smoother *smoother_named(const char *name) {
    static const void *const methods[] = {SMOOTHERS(DESCRIPTOR) NULL};
    return find_named(methods, name);
}
