#include "comm/order_statistic.h"

#include "comm/comm.h"

#include <nestor/detail/math.h>

#define SIGN_BIT ((uint64_t)1 << 63)

/* Keys are in the same order as the numbers. */
static uint64_t key_of(double value) {
    uint64_t bits = nestor_bits(value);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

/* Builds the key from its highest bit down. A bit is set if too few values lie below it. */
double comm_order_statistic(const double *values, int count, double place) {
    uint64_t key = 0;
    for (uint64_t bit = SIGN_BIT; bit > 0; bit >>= 1) {
        int own = 0;
        for (int i = 0; i < count; i++)
            own += key_of(values[i]) < (key | bit);
        double below = own;
        comm_allreduce_sum(&below, 1);
        key |= below < place ? bit : 0;
    }
    return nestor_from_bits(key & SIGN_BIT ? key & ~SIGN_BIT : ~key);
}
