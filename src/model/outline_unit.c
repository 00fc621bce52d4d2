/* The outline pass, which is the first compilation of a model at run time. It finds which
 * declarations and blocks the model has, and the sizes of its fields. The user's compile errors and
 * the optimiser's warnings show here, before any kernel is compiled. */
#include "model/outline.h"

#pragma GCC visibility push(default)
/* Tentative definitions. Each declaration or block in the model gives one of them its value. */
const NkOutline nk_outline_PARAMS, nk_outline_STATE, nk_outline_ACTION, nk_outline_OBSERVATION,
    nk_outline_INPUT, nk_outline_COUNTERS, nk_outline_INITIAL, nk_outline_TRANSITION,
    nk_outline_OBSERVE, nk_outline_REWARD, nk_outline_DONE, nk_outline_IMPULSE, nk_outline_FIELDS,
    nk_outline_BOUNDARY, nk_outline_FLUX, nk_outline_RATE, nk_outline_DERIVED, nk_outline_DERIVE;
#pragma GCC visibility pop

/* Applies a macro to each of up to 340 arguments. Each rescan handles one more argument. */
#define NK_PARENTHESES ()
#define NK_RESCAN_4(...) NK_RESCAN_3(NK_RESCAN_3(NK_RESCAN_3(NK_RESCAN_3(__VA_ARGS__))))
#define NK_RESCAN_3(...) NK_RESCAN_2(NK_RESCAN_2(NK_RESCAN_2(NK_RESCAN_2(__VA_ARGS__))))
#define NK_RESCAN_2(...) NK_RESCAN_1(NK_RESCAN_1(NK_RESCAN_1(NK_RESCAN_1(__VA_ARGS__))))
#define NK_RESCAN_1(...) NK_RESCAN_0(NK_RESCAN_0(NK_RESCAN_0(NK_RESCAN_0(__VA_ARGS__))))
#define NK_RESCAN_0(...) __VA_ARGS__
#define NK_APPLY(macro, first, ...)                                                                \
    macro(first), __VA_OPT__(NK_APPLY_LATER NK_PARENTHESES(macro, __VA_ARGS__))
#define NK_APPLY_LATER() NK_APPLY

#define NK_TEXT_OF(field) #field
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator
#define NK_BYTES_OF(field) sizeof(struct { double field; })

#define NESTOR_DESCRIBE_FIELDS(word, ...)                                                          \
    static const char *const nk_fields_##word[] = {                                                \
        NK_RESCAN_4(NK_APPLY(NK_TEXT_OF, __VA_ARGS__))};                                           \
    static const size_t nk_bytes_##word[] = {NK_RESCAN_4(NK_APPLY(NK_BYTES_OF, __VA_ARGS__))};     \
    const NkOutline nk_outline_##word = {__LINE__, sizeof nk_bytes_##word / sizeof(size_t),        \
                                         nk_fields_##word, nk_bytes_##word};
/* Padding, since GCC does not check indices into an array that ends a struct. */
#define NESTOR_AFTER_FIELDS char nk_end;

#define NESTOR_BLOCK(word)                                                                         \
    const NkOutline nk_outline_##word = {__LINE__, 0, 0, 0};                                       \
    NK_INSPECTED_BLOCK(word)

/* A call that the optimiser cannot remove is an error, which model/warnings.c words. */
void nk_array_of_wrong_size(void) __attribute__((error("")));
#define NESTOR_REFUSE_SIZE_IF(condition)                                                           \
    (__builtin_constant_p(condition) && (condition) ? nk_array_of_wrong_size() : (void)0)

#define NESTOR_DERIVE_LINKAGE                                                                      \
    const NkOutline nk_outline_DERIVE = {__LINE__, 0, 0, 0};                                       \
    NK_EXPORTED

/* The linker gathers each `factor`'s record into one section, and defines symbols for its ends. */
#define NK_IN_FACTOR_SECTION __attribute__((used, section("nk_factors")))
#define NESTOR_FACTOR_LINE                                                                         \
    __extension__({                                                                                \
        static NkFactorOutline nk_factor NK_IN_FACTOR_SECTION = {__LINE__, __func__};              \
        __LINE__;                                                                                  \
    })
extern const NkFactorOutline nk_first_factor[] __asm__("__start_nk_factors") __attribute__((weak));
extern const NkFactorOutline nk_factors_end[] __asm__("__stop_nk_factors") __attribute__((weak));
__attribute__((visibility("default")))
const NkFactorOutline *const nk_factors_range[2] = {nk_first_factor, nk_factors_end};

#define NESTOR_DESCRIBE_FUNCTION(name, call, ...)                                                  \
    static double nk_evaluate_##name(const double *nk_parameters, const double *at) {              \
        const struct nestor_PARAMS *p = (const struct nestor_PARAMS *)nk_parameters;               \
        return call;                                                                               \
    }                                                                                              \
    __attribute__((visibility("default"))) const NkFunctionOutline nk_function_##name = {          \
        __LINE__,                                                                                  \
        sizeof((double[]){__VA_ARGS__}) / sizeof(double) / 2,                                      \
        {__VA_ARGS__},                                                                             \
        nk_evaluate_##name};

/* Markers for a block's arguments. The optimiser drops a call whose result is unused, so the
 * library imports a marker only if the block computes something from that argument. */
#pragma GCC visibility push(default)
__attribute__((const, weak)) double nk_dt_of_transition(double dt);
__attribute__((const, weak)) double nk_time_of_transition(double t), nk_time_of_observe(double t);
__attribute__((const, weak)) void *nk_context_of_INITIAL(void *), *nk_context_of_TRANSITION(void *),
    *nk_context_of_OBSERVE(void *);
__attribute__((const, weak)) double nk_time_of_BOUNDARY(double t), nk_time_of_FLUX(double t),
    nk_time_of_RATE(double t), nk_position_of_BOUNDARY(double x), nk_position_of_FLUX(double x),
    nk_position_of_RATE(double x);
#pragma GCC visibility pop
#define NK_MARK_TRANSITION dt = nk_dt_of_transition(dt), t = nk_time_of_transition(t)
#define NK_MARK_OBSERVE t = nk_time_of_observe(t)
#define NK_MARK_INITIAL
#define NK_MARK_REWARD
#define NK_MARK_DONE
#define NK_MARK_IMPULSE
#define NK_MARK_COORDINATES(word)                                                                  \
    t = nk_time_of_##word(t)                                                                       \
        NESTOR_IF_PDE(, x = nk_position_of_##word(x), y = nk_position_of_##word(y),                \
                      z = nk_position_of_##word(z))
#define NK_MARK_BOUNDARY NK_MARK_COORDINATES(BOUNDARY)
#define NK_MARK_FLUX NK_MARK_COORDINATES(FLUX)
#define NK_MARK_RATE NK_MARK_COORDINATES(RATE)

/* The blocks are compiled here but never run. Their structs may be undeclared, so a copy is as
 * large as any can be. */
#define NK_COPY(fields)                                                                            \
    __builtin_memcpy((double[NK_MAX_ELEMENTS]){0}, fields, sizeof(double[NK_MAX_ELEMENTS]))
#define NK_ENTRY_OPENING(word) NK_MARK_##word
#define NK_ENTRY_ARGUMENTS(word) NESTOR_##word##_ARGUMENTS(nk_context_of_##word(NESTOR_CONTEXT), )
#define NK_ENTRY_DRAW(distribution) nk_opaque_draw(0, distribution)
#define NK_ENTRY_KEEPS(context, value) false
#include "kernel/model/inspection.h"

/* This unit is compiled as if no value were NaN, so that `a < b` and `a >= b` cover every case
 * between them. The branches that test for NaN must still be kept. */
#undef isnan
#undef isinf
#undef isfinite
#define isnan(x) (nk_opaque(0, x, 0, 0) > 0)
#define isinf(x) (nk_opaque(1, x, 0, 0) > 0)
#define isfinite(x) (!isnan(x) && !isinf(x))

#include "nestor_model/nestor_model.h"
