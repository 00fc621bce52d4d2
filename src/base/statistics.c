#include "base/statistics.h"

#include "base/arena.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

static double at(Sample sample, size_t index) {
    return sample.value[index * sample.stride];
}

/* The sum is taken about the first value, so that equal values give an sd of exactly 0. */
MeanSd sample_mean_sd(Sample sample) {
    double first = sample.count > 0 ? at(sample, 0) : 0;
    double sum = 0;
    double squares = 0;
    for (size_t i = 1; i < sample.count; i++)
        sum += at(sample, i) - first;
    double mean = first + sum / fmax((double)sample.count, 1);
    for (size_t i = 0; i < sample.count; i++)
        squares += (at(sample, i) - mean) * (at(sample, i) - mean);
    return (MeanSd){mean, sqrt(squares / ((double)sample.count - 1))};
}

typedef struct {
    size_t largest;
    double max, total; /* of exp(value - max) */
} ExpSum;

static ExpSum sum_exp_without(Sample logs, size_t left_out) {
    ExpSum sum = {.max = -INFINITY};
    for (size_t i = 0; i < logs.count; i++)
        if (i != left_out && at(logs, i) > sum.max)
            sum = (ExpSum){i, at(logs, i), 0};
    for (size_t i = 0; i < logs.count; i++)
        sum.total += i == left_out ? 0 : exp(at(logs, i) - sum.max);
    return sum;
}

LogMean sample_log_mean_exp(Sample logs) {
    double count = (double)logs.count;
    ExpSum all = sum_exp_without(logs, logs.count);
    if (all.max == -INFINITY)
        return (LogMean){all.max, NAN};
    /* Subtracting the largest term from the total would leave nothing if it dominates. */
    ExpSum rest = sum_exp_without(logs, all.largest);
    double rescaling = log(count / (count - 1));
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < logs.count; i++) {
        double log_share_left = i == all.largest ? rest.max - all.max + log(rest.total / all.total)
                                                 : log1p(-exp(at(logs, i) - all.max) / all.total);
        double leave_one_out = log_share_left + rescaling;
        sum += leave_one_out;
        squares += leave_one_out * leave_one_out;
    }
    double variance = (count - 1) / count * (squares - sum * sum / count);
    return (LogMean){all.max + log(all.total / count), sqrt(variance < 0 ? 0 : variance)};
}

double log_add(double first, double second) {
    double larger = fmax(first, second);
    return isinf(first) || isinf(second) ? larger : larger + log1p(exp(-fabs(first - second)));
}

/* Newton's method on the log of the tail probability, which is concave. */
double normal_quantile(double probability) {
    double tail = fmin(probability, 1 - probability);
    double z = sqrt(-2 * log(2 * tail));
    for (int i = 0; i < 6; i++) {
        double survival = 0.5 * erfc(z * M_SQRT1_2);
        z += log(survival / tail) * survival * sqrt(2 * M_PI) * exp(0.5 * z * z);
    }
    return copysign(z, probability - 0.5);
}

/* Moves the values below `bound` to the front, without data-dependent branches. Returns their
 * number, and adds their weight to *mass. */
static int partition(WeightedValue *sample, int count, double bound, double *mass) {
    int front = 0;
    for (int i = 0; i < count; i++) {
        WeightedValue entry = sample[i];
        sample[i] = sample[front];
        sample[front] = entry;
        front += entry.value < bound;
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
static void quickselect(WeightedValue *sample, int count, double below, const double *target,
                        int targets, double *quantile) {
    while (targets > 0) {
        double pivot = median_of_three(sample[count / 5].value, sample[count / 2].value,
                                       sample[count - 1 - count / 5].value);
        double cumulative = below;
        int front = partition(sample, count, pivot, &cumulative);
        bool pivot_is_min = front == 0;
        if (pivot_is_min)
            front = partition(sample, count, nextafter(pivot, INFINITY), &cumulative);
        int within = 0;
        while (within < targets && (target[within] <= cumulative || front == count))
            within++;
        if (within == targets && !pivot_is_min) {
            count = front;
            continue;
        }
        for (int i = 0; pivot_is_min && i < within; i++)
            quantile[i] = pivot;
        if (!pivot_is_min)
            quickselect(sample, front, below, target, within, quantile);
        sample += front;
        count -= front;
        below = cumulative;
        target += within;
        quantile += within;
        targets -= within;
    }
}

enum { BINS = 256 };

/* A histogram finds the bins that hold a quantile, and quickselect runs on their values alone. */
void weighted_quantiles(WeightedValue *sample, int count, const double *level, int levels,
                        double *quantile) {
    double low = INFINITY;
    double high = -INFINITY;
    for (int i = 0; i < count; i += 1 + count / 64) {
        low = sample[i].value < low ? sample[i].value : low;
        high = sample[i].value > high ? sample[i].value : high;
    }
    double scale = fmin(BINS / (high - low), 1e300);
    double mass[BINS] = {0};
    unsigned char *bin = check_allocation(malloc((unsigned)count));
    for (int i = 0; i < count; i++) {
        double coordinate = (sample[i].value - low) * scale;
        coordinate = coordinate > 0 ? coordinate : 0;
        bin[i] = (unsigned char)(int)(coordinate < BINS - 1 ? coordinate : BINS - 1);
    }
    for (int i = 0; i < count; i++)
        mass[bin[i]] += sample[i].weight;
    double total = 0;
    for (int i = 0; i < BINS; i++)
        total += mass[i];
    /* Convert each level to a cumulative weight within the bins that are kept. */
    bool kept[BINS] = {false};
    double cumulative = 0;
    double skipped = 0;
    for (int i = 0, next = 0; next < levels; i++) {
        cumulative += mass[i];
        for (; next < levels && (level[next] * total <= cumulative || i == BINS - 1); next++) {
            kept[i] = true;
            quantile[next] = level[next] * total - skipped;
        }
        skipped += kept[i] ? 0 : mass[i];
    }
    int kept_count = 0;
    for (int i = 0; i < count; i++) {
        sample[kept_count] = sample[i];
        kept_count += kept[bin[i]];
    }
    free(bin);
    /* `quantile` serves as the targets too: each is read before its result is written. */
    quickselect(sample, kept_count, 0, quantile, levels, quantile);
}
