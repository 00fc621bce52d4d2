#include "smc/filter/methods.h"

#define DESCRIPTOR(name) &filter_##name,

const FilterMethod *filter_method_named(const char *name) {
    static const void *const methods[] = {FILTER_METHODS(DESCRIPTOR) NULL};
    return find_named(methods, name);
}
