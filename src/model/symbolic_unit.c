/* The model's blocks, compiled at run time to compute with symbols; model/symbolic.h says why.
 *
 * C has no operator overloading, but arithmetic on 128-bit reals is done by calls to libgcc. So the
 * model's `double` is made that type, and this unit stands in for those routines. A symbol is a NaN
 * that carries its tag. Numbers are computed in double precision, as the kernels compute them. */
#include "kernel/model/symbolic_args.h"
#include "model_shape.h"

/* The distributions that take arrays are compiled at the end, to compute with symbols too. */
#define NESTOR_DETAIL_VECTORS_H

#include <assert.h>
#include <nestor/model.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef sample
#undef draw
#undef factor
#undef draw_exits

typedef float NkReal __attribute__((mode(TF)));

typedef union {
    NkReal real;
    struct {
        uint64_t low, high;
    } bits;
} NkRealBits;

/* The high word of a NaN-boxed symbol. Its lowest bit is clear in any NaN that a model computes. */
#define NK_NAN_BOX 0x7FFF800000000001U

static _Thread_local const NkSymbolicCall *nk_call;

/* A call that makes more comparisons than this is taken to be in an endless loop. */
enum { NK_MAX_COMPARISONS = 1 << 22 };
static _Thread_local int nk_comparisons;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libgcc fixes these names
double __real___trunctfdf2(NkReal real);

static NkSymbol nk_unbox(NkReal real) {
    NkRealBits pun = {real};
    if (pun.bits.high << 1 != NK_NAN_BOX << 1)
        return (NkSymbol){__real___trunctfdf2(real), 0};
    return (NkSymbol){pun.bits.high >> 63 ? -1 : 1, pun.bits.low};
}

static NkReal nk_box(NkSymbol symbol) {
    NkRealBits pun = {.bits = {symbol.tag, NK_NAN_BOX | (uint64_t)(symbol.value < 0) << 63}};
    return symbol.tag ? pun.real : symbol.value;
}

static bool nk_is_number(NkReal real) {
    return !nk_unbox(real).tag;
}

static double nk_number(NkReal real) {
    NkSymbol symbol = nk_unbox(real);
    return symbol.tag ? nk_call->host->escape(symbol) : symbol.value;
}

static NkReal nk_apply(int operation, NkReal first, NkReal second) {
    NkSymbol a = nk_unbox(first);
    NkSymbol b = nk_unbox(second);
    if (a.tag || b.tag)
        return nk_box(nk_call->host->apply(operation, a, b));
    return operation == NK_ADD        ? a.value + b.value
           : operation == NK_MULTIPLY ? a.value * b.value
                                      : a.value / b.value;
}

static bool nk_compare_reals(NkRelation relation, NkReal first, NkReal second) {
    NkSymbol a = nk_unbox(first);
    NkSymbol b = nk_unbox(second);
    if (++nk_comparisons > NK_MAX_COMPARISONS)
        nk_call->host->escape((NkSymbol){0, 0});
    if (isnan(a.value) || isnan(b.value))
        return relation == NK_UNORDERED;
    if (a.tag || b.tag)
        return nk_call->host->compare(relation, a, b);
    return a.value == b.value ? relation == NK_AT_MOST || relation == NK_EQUAL
                              : relation <= NK_AT_MOST && a.value < b.value;
}

#define NK_ROUTINE(type, name, result)                                                             \
    type name(NkReal a, NkReal b) {                                                                \
        return result;                                                                             \
    }
NK_ROUTINE(NkReal, __addtf3, nk_apply(NK_ADD, a, b))
NK_ROUTINE(NkReal, __subtf3,
           nk_apply(NK_ADD, a, nk_box((NkSymbol){-nk_unbox(b).value, nk_unbox(b).tag})))
NK_ROUTINE(NkReal, __multf3, nk_apply(NK_MULTIPLY, a, b))
NK_ROUTINE(NkReal, __divtf3, nk_apply(NK_DIVIDE, a, b))
NK_ROUTINE(long, __eqtf2, !nk_compare_reals(NK_EQUAL, a, b))
NK_ROUTINE(long, __netf2, !nk_compare_reals(NK_EQUAL, a, b))
NK_ROUTINE(long, __lttf2, nk_compare_reals(NK_LESS, a, b) ? -1 : 1)
NK_ROUTINE(long, __gttf2, nk_compare_reals(NK_LESS, b, a) ? 1 : -1)
NK_ROUTINE(long, __letf2, nk_compare_reals(NK_AT_MOST, a, b) ? -1 : 1)
NK_ROUTINE(long, __getf2, nk_compare_reals(NK_AT_MOST, b, a) ? 1 : -1)
NK_ROUTINE(long, __unordtf2, nk_compare_reals(NK_UNORDERED, a, b))

#define NK_CONVERSION(type, name)                                                                  \
    type name(NkReal real) {                                                                       \
        return (type)nk_number(real);                                                              \
    }
NK_CONVERSION(double, __wrap___trunctfdf2)
NK_CONVERSION(float, __trunctfsf2)
NK_CONVERSION(long double, __trunctfxf2)
NK_CONVERSION(int, __fixtfsi)
NK_CONVERSION(long, __fixtfdi)
NK_CONVERSION(unsigned, __fixunstfsi)
NK_CONVERSION(unsigned long, __fixunstfdi)

/* The linker sends `exit`, `abort` and a failed `assert` here. */
void __wrap_exit(void) {
    nk_call->host->stop();
}
__attribute__((alias("__wrap_exit"))) void __wrap__exit(void), __wrap__Exit(void),
    __wrap_quick_exit(void), __wrap_abort(void), __wrap_raise(void), __wrap___assert_fail(void);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* The handlers of the compiler's checks of an index and of a pointer. */
void nk_bad_index(void) __asm__("__ubsan_handle_out_of_bounds_abort");
void nk_bad_index(void) {
    nk_call->host->out_of_range();
}

void nk_bad_pointer(void) __asm__("__ubsan_handle_type_mismatch_v1_abort");
void nk_bad_pointer(void) {
    nk_call->host->out_of_range();
}

/* False on a processor that has 128-bit reals in hardware, or lays them out differently. */
__attribute__((visibility("default"))) bool nk_symbols_supported(void) {
    volatile NkReal third = 1;
    third = third / 3;
    NkRealBits pun = {third};
    return pun.bits.high == 0x3FFD555555555555U && pun.bits.low == 0x5000000000000000U;
}

NESTOR_NOINLINE NkReal nk_unary(int operation, double (*function)(double), NkReal a) {
    return nk_is_number(a) ? function(nk_number(a)) : nk_apply(operation, a, 0);
}

NESTOR_NOINLINE NkReal nk_binary(int operation, double (*function)(double, double), NkReal a,
                                 NkReal b) {
    return nk_is_number(a) && nk_is_number(b) ? function(nk_number(a), nk_number(b))
                                              : nk_apply(operation, a, b);
}

NESTOR_NOINLINE bool nk_is_infinite(NkReal a) {
    return nk_compare_reals(NK_EQUAL, a, INFINITY) || nk_compare_reals(NK_EQUAL, a, -INFINITY);
}

NESTOR_NOINLINE bool nk_is_finite(NkReal a) {
    return !nk_compare_reals(NK_UNORDERED, a, a) && !nk_is_infinite(a);
}

NESTOR_NOINLINE NkReal nk_square_root(NkReal a) {
    return nk_is_number(a) ? sqrt(nk_number(a)) : nk_apply(NK_OF_pow, a, 0.5);
}

/* A constant argument must give a constant, for the initialiser of a static. A function that is not
 * listed here takes a true `double`, so a symbol that is passed to it calls the host's `escape`. */
#define NK_UNARY(name, ...)                                                                        \
    (__builtin_constant_p(__VA_ARGS__) ? __builtin_##name(__VA_ARGS__)                             \
                                       : nk_unary(NK_OF_##name, name, __VA_ARGS__))
#define NK_BINARY(name, a, b)                                                                      \
    (__builtin_constant_p((a) + (b)) ? __builtin_##name(a, b) : nk_binary(NK_OF_##name, name, a, b))
#define exp(...) NK_UNARY(exp, __VA_ARGS__)
#define log(...) NK_UNARY(log, __VA_ARGS__)
#define pow(a, b) NK_BINARY(pow, a, b)
#define sqrt(...)                                                                                  \
    (__builtin_constant_p(__VA_ARGS__) ? __builtin_sqrt(__VA_ARGS__) : nk_square_root(__VA_ARGS__))
#define sin(...) NK_UNARY(sin, __VA_ARGS__)
#define cos(...) NK_UNARY(cos, __VA_ARGS__)
#define tan(...) NK_UNARY(tan, __VA_ARGS__)
#define asin(...) NK_UNARY(asin, __VA_ARGS__)
#define acos(...) NK_UNARY(acos, __VA_ARGS__)
#define atan(...) NK_UNARY(atan, __VA_ARGS__)
#define sinh(...) NK_UNARY(sinh, __VA_ARGS__)
#define cosh(...) NK_UNARY(cosh, __VA_ARGS__)
#define tanh(...) NK_UNARY(tanh, __VA_ARGS__)
#define asinh(...) NK_UNARY(asinh, __VA_ARGS__)
#define acosh(...) NK_UNARY(acosh, __VA_ARGS__)
#define atanh(...) NK_UNARY(atanh, __VA_ARGS__)
#define exp2(...) NK_UNARY(exp2, __VA_ARGS__)
#define expm1(...) NK_UNARY(expm1, __VA_ARGS__)
#define log2(...) NK_UNARY(log2, __VA_ARGS__)
#define log10(...) NK_UNARY(log10, __VA_ARGS__)
#define log1p(...) NK_UNARY(log1p, __VA_ARGS__)
#define cbrt(...) NK_UNARY(cbrt, __VA_ARGS__)
#define erf(...) NK_UNARY(erf, __VA_ARGS__)
#define erfc(...) NK_UNARY(erfc, __VA_ARGS__)
#define lgamma(...) NK_UNARY(lgamma, __VA_ARGS__)
#define tgamma(...) NK_UNARY(tgamma, __VA_ARGS__)
#define fabs(...) NK_UNARY(fabs, __VA_ARGS__)
#define floor(...) NK_UNARY(floor, __VA_ARGS__)
#define ceil(...) NK_UNARY(ceil, __VA_ARGS__)
#define round(...) NK_UNARY(round, __VA_ARGS__)
#define trunc(...) NK_UNARY(trunc, __VA_ARGS__)
#define rint(...) NK_UNARY(rint, __VA_ARGS__)
#define nearbyint(...) NK_UNARY(nearbyint, __VA_ARGS__)
#define fmin(a, b) NK_BINARY(fmin, a, b)
#define fmax(a, b) NK_BINARY(fmax, a, b)
#define fmod(a, b) NK_BINARY(fmod, a, b)
#define fdim(a, b) NK_BINARY(fdim, a, b)
#define hypot(a, b) NK_BINARY(hypot, a, b)
#define atan2(a, b) NK_BINARY(atan2, a, b)
#define copysign(a, b) NK_BINARY(copysign, a, b)
#define remainder(a, b) NK_BINARY(remainder, a, b)
#define fma(a, b, c) ((NkReal)(a) * (b) + (c))

/* The compiler would evaluate these macros on the bits, and so would the functions of
 * <tgmath.h>. */
#undef isinf
#undef isfinite
#undef signbit
#define isinf(a) nk_is_infinite(a)
#define isfinite(a) nk_is_finite(a)
#define signbit(a) ((a) < 0)
#define _TGMATH_H // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Output is disabled, since paths that the real model never takes must leave no trace. */
#define NK_NOTHING(...) 0
#define printf NK_NOTHING
#define fprintf NK_NOTHING
#define puts NK_NOTHING
#define fputs NK_NOTHING
#define fputc NK_NOTHING
#define putchar NK_NOTHING
#define perror NK_NOTHING
#define fwrite NK_NOTHING
#define fopen(...) (nk_call->host->escape((NkSymbol){0, 0}), (FILE *)NULL)

/* model_shape.h defines nk_distribution_NAME(...) as this macro for each family. A function would
 * evaluate its arguments in reverse, and so change the order of the sums in a gradient. */
#define NK_DISTRIBUTION(family, ...) nk_distribution(NESTOR_##family, (NkReal[3]){__VA_ARGS__})

NESTOR_NOINLINE NkSymbolicDistribution nk_distribution(NestorFamily family,
                                                       const NkReal *argument) {
    return (NkSymbolicDistribution){
        family, family, {nk_unbox(argument[0]), nk_unbox(argument[1]), nk_unbox(argument[2])}};
}

NESTOR_NOINLINE NkSymbolicDistribution nk_with_limits(NestorFamily kind,
                                                      NkSymbolicDistribution base,
                                                      const NkReal *limit) {
    base.family = kind;
    base.argument[NK_LOW_LIMIT] = nk_unbox(limit[0]);
    base.argument[NK_HIGH_LIMIT] = nk_unbox(limit[1]);
    return base;
}

#define nk_distribution_censored(base, ...)                                                        \
    nk_with_limits(NESTOR_CENSORED, nk_distribution_##base, (NkReal[2]){__VA_ARGS__})
#define nk_distribution_truncated(base, ...)                                                       \
    nk_with_limits(NESTOR_TRUNCATED, nk_distribution_##base, (NkReal[2]){__VA_ARGS__})

NESTOR_INLINE size_t nk_field_at(const NkReal *target) {
    return ((uintptr_t)target - (uintptr_t)nk_call->fields) / sizeof *target;
}

NESTOR_NOINLINE void nk_sample(NkReal *target, NkSymbolicDistribution distribution, int line) {
    *target = nk_box(nk_call->host->sample(nk_field_at(target), &distribution, line));
}

NESTOR_NOINLINE void nk_draw_exits(int count, NkReal *out, int line) {
    for (int i = 0; i < count; i++)
        out[i] = nk_box(nk_call->host->draw(line));
}

#define nestor_distribution(family, ...) nk_distribution(family, (NkReal[3]){__VA_ARGS__})
#define nestor_sample(context, target, distribution, line)                                         \
    ((void)(context), nk_sample(target, distribution, line))
#define nestor_draw(context, distribution, line)                                                   \
    ((void)(context), (void)(distribution), nk_box((nk_call->host->draw)(line)))
#define nestor_require(context, requirement, line)                                                 \
    ((void)(context), (void)(line), (void)(requirement), 0)
#define nestor_given_value(context, target) nk_call->host->datum(nk_field_at(target))
#define nestor_uniform_if_drawn(context, target) (-1)
#define nk_distribution_categorical(...) __VA_ARGS__
#define nk_distribution_multinomial(...) __VA_ARGS__
#define nk_distribution_dirichlet(...) __VA_ARGS__
#define nk_distribution_multi_normal(...) __VA_ARGS__
#define sample(field, distribution)                                                                \
    NESTOR_SECOND(NESTOR_SAMPLER_##distribution, NESTOR_SAMPLE, )                                  \
    (field, nk_distribution_##distribution)
#define draw(distribution)                                                                         \
    NESTOR_SECOND(NESTOR_DRAWER_##distribution, nestor_draw_scalar, )                              \
    (NESTOR_CONTEXT, __LINE__, nk_distribution_##distribution)
#define factor(log_density) (nk_call->host->factor)(nk_unbox(log_density), __LINE__, __COUNTER__)
#define draw_exits(n, k, rates, dt, out) nk_draw_exits(k, out, __LINE__)

/* A block's entry point. The compiler assumes that libgcc's routines have no side effects, so noipa
 * keeps it from moving the block's arithmetic across nk_begin_call and nk_end_call. */
#define NK_ENTRY(word, ...)                                                                        \
    __attribute__((noipa)) static NESTOR_##word##_AS(nk_body_##word);                              \
    __attribute__((visibility("default"))) void nk_symbolic_##word(const NkSymbolicCall *call) {   \
        nk_begin_call(call);                                                                       \
        nk_body_##word(__VA_ARGS__);                                                               \
        nk_end_call(call);                                                                         \
    }
#define NK_COMMON_ARGUMENTS (void *)call->parameters, (void *)call->input, *(NkReal *)call->clock
#define NK_ENTRY_INITIAL NK_ENTRY(INITIAL, NULL, (void *)call->fields, NK_COMMON_ARGUMENTS)
#define NK_STEP_ARGUMENTS                                                                          \
    (void *)call->fields, (void *)call->state, (void *)call->action, NK_COMMON_ARGUMENTS
#define NK_ENTRY_IMPULSE NK_ENTRY(IMPULSE, NK_STEP_ARGUMENTS)
#define NK_ENTRY_RATE NK_ENTRY(RATE, NK_STEP_ARGUMENTS)
#define NK_ENTRY_TRANSITION                                                                        \
    NK_ENTRY(TRANSITION, NULL, NK_STEP_ARGUMENTS, ((NkReal *)call->clock)[1])
#define NK_ENTRY_OBSERVE NK_ENTRY(OBSERVE, NULL, NK_STEP_ARGUMENTS)
#define NK_ENTRY_REWARD
#define NK_ENTRY_DONE
#undef NESTOR_BLOCK
#define NESTOR_BLOCK(word)                                                                         \
    NK_ENTRY_##word __attribute__((unused)) static NESTOR_##word##_AS(nk_body_##word)

NESTOR_NOINLINE void nk_begin_call(const NkSymbolicCall *call) {
    nk_call = call;
    nk_comparisons = 0;
    for (int i = 0; i < call->count; i++)
        ((NkReal *)call->values)[i] = nk_box(call->values[i]);
}

NESTOR_NOINLINE void nk_end_call(const NkSymbolicCall *call) {
    for (int i = 0; i < call->field_count; i++)
        call->fields[i] = nk_unbox(((NkReal *)call->fields)[i]);
}

#define double NkReal // NOLINT(clang-diagnostic-keyword-macro)

#define NestorDistribution NkSymbolicDistribution

#undef NESTOR_DETAIL_VECTORS_H
#include <nestor/detail/vectors.h>

#include "nestor_model/nestor_model.h"
