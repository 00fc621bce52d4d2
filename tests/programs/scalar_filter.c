/* Usage: scalar_filter LAMBDA NOISE [STEP VALUE]...
 * A textbook Kalman filter for u' = -u from u = 1, over ten steps of 0.1, with a Matérn prior of
 * smoothness 3/2. Prints the last mean and sd, and the measurements' log likelihood, as JSON. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 10 };
static const double STEP = 0.1;

typedef struct {
    double mean[2], covariance[2][2];
    double squares, log_likelihood;
} Filter;

static void predict(Filter *filter, double lambda, double scale) {
    double decay = exp(-lambda * STEP);
    double move[2][2] = {{decay * (1 + lambda * STEP), decay * STEP},
                         {-decay * lambda * lambda * STEP, decay * (1 - lambda * STEP)}};
    double steady[2][2] = {{scale / (4 * pow(lambda, 3)), 0}, {0, scale / (4 * lambda)}};
    Filter old = *filter;
    for (int i = 0; i < 2; i++) {
        filter->mean[i] = move[i][0] * old.mean[0] + move[i][1] * old.mean[1];
        for (int j = 0; j < 2; j++) {
            filter->covariance[i][j] = steady[i][j];
            for (int k = 0; k < 4; k++)
                filter->covariance[i][j] += move[i][k / 2] * move[j][k % 2] *
                                            (old.covariance[k / 2][k % 2] - steady[k / 2][k % 2]);
        }
    }
}

/* Of u + slope x u'. */
static void observe(Filter *filter, double slope, double value, double noise) {
    double cross[2];
    for (int i = 0; i < 2; i++)
        cross[i] = filter->covariance[i][0] + slope * filter->covariance[i][1];
    double variance = cross[0] + slope * cross[1] + noise * noise;
    double surprise = value - filter->mean[0] - slope * filter->mean[1];
    filter->squares += surprise * surprise / variance;
    filter->log_likelihood -= (surprise * surprise / variance + log(2 * M_PI * variance)) / 2;
    for (int i = 0; i < 2; i++) {
        filter->mean[i] += cross[i] * surprise / variance;
        for (int j = 0; j < 2; j++)
            filter->covariance[i][j] -= cross[i] * cross[j] / variance;
    }
}

static Filter run(double scale, int count, char **words) {
    Filter filter = {.mean = {1, -1}};
    for (int step = 1; step <= STEPS; step++) {
        predict(&filter, strtod(words[1], NULL), scale);
        observe(&filter, 1, 0, 0);
        for (int i = 3; i + 1 < count; i += 2)
            if (strtod(words[i], NULL) == step)
                observe(&filter, 0, strtod(words[i + 1], NULL), strtod(words[2], NULL));
    }
    return filter;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    double scale = run(1, 0, argv).squares / STEPS;
    Filter measured = run(scale, argc, argv);
    printf("{\"mean\": %.17g, \"sd\": %.17g, \"log_likelihood\": %.17g}\n", measured.mean[0],
           sqrt(measured.covariance[0][0]),
           measured.log_likelihood - run(scale, 0, argv).log_likelihood);
    return 0;
}
