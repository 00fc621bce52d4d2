#include "base/statistics.h"

#include "base/arena.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

static double at(Sample sample, size_t index) {
    return sample.value[index * sample.stride];
}

/* The sum is taken about the first value, so that equal values give an sd of exactly 0. */
Spread sample_spread(Sample sample) {
    double first = sample.count > 0 ? at(sample, 0) : 0;
    double sum = 0;
    double squares = 0;
    for (size_t i = 1; i < sample.count; i++)
        sum += at(sample, i) - first;
    double mean = first + sum / fmax((double)sample.count, 1);
    for (size_t i = 0; i < sample.count; i++)
        squares += (at(sample, i) - mean) * (at(sample, i) - mean);
    return (Spread){mean, sqrt(squares / ((double)sample.count - 1))};
}

LogMean sample_log_mean(Sample logs) {
    double count = (double)logs.count;
    double peak = -INFINITY;
    double total = 0;
    for (size_t i = 0; i < logs.count; i++)
        peak = fmax(peak, at(logs, i));
    if (peak == -INFINITY)
        return (LogMean){peak, NAN};
    for (size_t i = 0; i < logs.count; i++)
        total += exp(at(logs, i) - peak);
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; count > 1 && i < logs.count; i++) {
        double without = log((1 - exp(at(logs, i) - peak) / total) * count / (count - 1));
        sum += without;
        squares += without * without;
    }
    double variance = (count - 1) / count * (squares - sum * sum / count);
    return (LogMean){peak + log(total / count),
                     count > 1 ? sqrt(variance < 0 ? 0 : variance) : NAN};
}

double log_add(double first, double second) {
    double larger = fmax(first, second);
    return isinf(first) || isinf(second) ? larger : larger + log1p(exp(-fabs(first - second)));
}

/* Newton's method on the log of the tail probability, which is concave. */
double normal_quantile(double share) {
    double tail = fmin(share, 1 - share);
    double z = sqrt(-2 * log(2 * tail));
    for (int i = 0; i < 6; i++) {
        double beyond = 0.5 * erfc(z * M_SQRT1_2);
        z += log(beyond / tail) * beyond * sqrt(2 * M_PI) * exp(0.5 * z * z);
    }
    return copysign(z, share - 0.5);
}

/* Moves the values below `bound` to the front, without data-dependent branches. Returns their
 * number, and adds their weight to *mass. */
static int partition(Weighted *sample, int count, double bound, double *mass) {
    int front = 0;
    for (int i = 0; i < count; i++) {
        Weighted own = sample[i];
        sample[i] = sample[front];
        sample[front] = own;
        front += own.value < bound;
    }
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < front; i++)
        sum += sample[i].weight;
    *mass += sum;
    return front;
}

static double median_of_three(double a, double b, double c) {
    return fmax(fmin(a, b), fmin(fmax(a, b), c));
}

/* Weighted quickselect for several ascending targets, which are cumulative weights. `below` is the
 * total weight of the values that precede `sample`. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than there are targets
static void select_all(Weighted *sample, int count, double below, const double *target, int targets,
                       double *quantile) {
    while (targets > 0) {
        double pivot = median_of_three(sample[count / 5].value, sample[count / 2].value,
                                       sample[count - 1 - count / 5].value);
        double reach = below;
        int front = partition(sample, count, pivot, &reach);
        bool least = front == 0;
        if (least)
            front = partition(sample, count, nextafter(pivot, INFINITY), &reach);
        int within = 0;
        while (within < targets && (target[within] <= reach || front == count))
            within++;
        if (within == targets && !least) {
            count = front;
            continue;
        }
        for (int i = 0; least && i < within; i++)
            quantile[i] = pivot;
        if (!least)
            select_all(sample, front, below, target, within, quantile);
        sample += front;
        count -= front;
        below = reach;
        target += within;
        quantile += within;
        targets -= within;
    }
}

enum { BINS = 256 };

/* A histogram finds the bins that hold a quantile, and quickselect runs on their values alone. */
void weighted_quantiles(Weighted *sample, int count, const double *level, int levels,
                        double *quantile) {
    double low = INFINITY;
    double high = -INFINITY;
    for (int i = 0; i < count; i += 1 + count / 64) {
        low = sample[i].value < low ? sample[i].value : low;
        high = sample[i].value > high ? sample[i].value : high;
    }
    double scale = fmin(BINS / (high - low), 1e300);
    double mass[BINS] = {0};
    unsigned char *bin = must_exist(malloc((unsigned)count));
    for (int i = 0; i < count; i++) {
        double place = (sample[i].value - low) * scale;
        place = place > 0 ? place : 0;
        bin[i] = (unsigned char)(int)(place < BINS - 1 ? place : BINS - 1);
    }
    for (int i = 0; i < count; i++)
        mass[bin[i]] += sample[i].weight;
    double total = 0;
    for (int i = 0; i < BINS; i++)
        total += mass[i];
    /* Convert each level to a cumulative weight within the bins that are kept. */
    bool kept[BINS] = {false};
    double reach = 0;
    double skipped = 0;
    for (int i = 0, next = 0; next < levels; i++) {
        reach += mass[i];
        for (; next < levels && (level[next] * total <= reach || i == BINS - 1); next++) {
            kept[i] = true;
            quantile[next] = level[next] * total - skipped;
        }
        skipped += kept[i] ? 0 : mass[i];
    }
    int few = 0;
    for (int i = 0; i < count; i++) {
        sample[few] = sample[i];
        few += kept[bin[i]];
    }
    free(bin);
    /* `quantile` serves as the targets too: each is read before its result is written. */
    select_all(sample, few, 0, quantile, levels, quantile);
}
