/* Declares for the C++ compiler what NVRTC gives a program without any header. */
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): CUDA's own names
#define __CUDACC__
#define __global__
#define __launch_bounds__(...)
#define __shared__ static
#define __int_as_float(bits) __builtin_bit_cast(float, bits)
#define __syncthreads stand_in_sync_block
#define __syncwarp(mask) stand_in_sync_warp()
#define __shfl_sync(mask, value, lane) stand_in_shuffle(value, lane)
#define __shfl_up_sync(mask, value, by) stand_in_shuffle(value, stand_in_lane() - (by))
#define __shfl_down_sync(mask, value, by) stand_in_shuffle(value, stand_in_lane() + (by))

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;

extern "C" {
/* Constant, so that reads are not checked. threads.c sets them before it resumes a thread. */
extern const struct StandInIndex { unsigned x, y; } threadIdx, blockIdx, blockDim;

extern char _end[] __attribute__((visibility("hidden")));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
// NOLINTBEGIN(misc-definitions-in-headers): for driver.c
extern const int stand_in_architecture = STAND_IN_ARCHITECTURE;
extern char *const stand_in_image_end = _end;
// NOLINTEND(misc-definitions-in-headers)

void stand_in_sync_block();
void stand_in_sync_warp();
double stand_in_shuffle(double value, int lane);
void stand_in_atomic(const int *address);

double log(double) __asm__("stand_in_log");
double sin(double), cos(double), tan(double), exp(double), log1p(double), expm1(double),
    tanh(double), atan(double), erf(double), erfc(double), asin(double), acos(double), sinh(double),
    cosh(double), asinh(double), acosh(double), atanh(double), exp2(double), log2(double),
    log10(double), logb(double), sqrt(double), cbrt(double), lgamma(double), tgamma(double),
    fabs(double), floor(double), ceil(double), round(double), trunc(double), rint(double),
    nearbyint(double);
double pow(double, double), atan2(double, double), hypot(double, double), fmod(double, double),
    remainder(double, double), copysign(double, double), fmin(double, double), fmax(double, double),
    fdim(double, double), nextafter(double, double), fma(double, double, double),
    ldexp(double, int);
float expf(float), logf(float), sinf(float), cosf(float), sqrtf(float), fabsf(float), erfcf(float),
    asinhf(float), copysignf(float, float);
long lround(double), lrint(double);
int abs(int);
}

#define STAND_IN_TEST(name)                                                                        \
    static inline bool name(double x) {                                                            \
        return __builtin_##name(x);                                                                \
    }
STAND_IN_TEST(isnan)
STAND_IN_TEST(isinf)
STAND_IN_TEST(isfinite)
STAND_IN_TEST(signbit)

static inline int stand_in_lane() {
    return (int)(threadIdx.y * blockDim.x + threadIdx.x) % 32;
}

#define STAND_IN_ATOMIC(name, result, ...)                                                         \
    __attribute__((no_sanitize("thread"), unused)) static int name(int *address, __VA_ARGS__) {    \
        stand_in_atomic(address);                                                                  \
        int old = *address;                                                                        \
        *address = (result);                                                                       \
        return old;                                                                                \
    }
STAND_IN_ATOMIC(atomicMax, value > old ? value : old, int value)
STAND_IN_ATOMIC(atomicOr, old | value, int value)
STAND_IN_ATOMIC(atomicCAS, old == expected ? value : old, int expected, int value)

__attribute__((no_sanitize("thread"), unused)) static void atomicAdd(unsigned long long *address,
                                                                     unsigned long long value) {
    stand_in_atomic((const int *)address);
    *address += value;
}
