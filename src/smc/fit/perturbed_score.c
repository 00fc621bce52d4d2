/* The score and the information with neither derivatives nor a transition density. The parameters
 * are perturbed, and the data's effect on the perturbations' mean and covariance gives the
 * estimates (Ionides, Breto and King, 2006; Doucet, Jacob and Rubenthaler, 2013). The bias is
 * proportional to the perturbations' variance, so each replicate runs filters at two scales and
 * extrapolates to zero. */
#include "kernel/linalg/small_dense.h"
#include "smc/fit/score_error.h"

/* A filter's perturbation sd, as a fraction of the widths. */
static double scale_of(int filter) {
    return filter % 2 ? 1 : 0.5;
}

/* Starts the filters at the score's point, and sets their perturbation sds, also in
 * sd[filters][unknowns]. `first` is the batch's first replicate. */
static void prepare_filters(const FilterBatch *filters, const Score *score, int first, double *sd) {
    int size = score->size;
    for (int i = 0; i < filters->islands.total; i++) {
        filter_batch_set_parameters(filters, i, 0, score->point);
        copy_doubles(NK_ROW(sd, i, size), score->point, (size_t)size);
    }
    filter_batch_put(filters, filters->args.options.walk.centre, (size_t)size, sd);
    for (int i = 0; i < filters->islands.total * size; i++)
        sd[i] = scale_of(i / size) * score->width[i % size];
    filter_batch_put(filters, filters->args.options.walk.sd, (size_t)size, sd);
    filter_batch_set_keys(filters, 0, 2 * first);
    filter_batch_upload(filters);
}

static void extrapolate(const FilterBatch *filters, const Score *score, NkRange batch,
                        const double *estimates) {
    for (int i = 0; i < batch.count; i++)
        score_extrapolate(score, batch.first + i, NK_ROW(estimates, 2 * i, score_length(score)),
                          NK_ROW(filters->status, i, 2)->log_likelihood);
}

static Status run_block(const FilterBatch *filters, NkRange block, int first_row, int width,
                        double *moments) {
    filter_batch_run(filters, KERNEL_perturbed_filter, block.first, block.first + block.count);
    TRY(filter_batch_gather_status(filters));
    filter_batch_moments(filters, first_row, width, moments);
    for (int i = 0; i < filters->islands.total; i++)
        if (filters->status[i].log_likelihood == -INFINITY)
            nk_fill(NK_ROW(moments, i, width * (width + 1)), NAN, width * (width + 1));
    return STATUS_OK;
}

/* Adds to `estimate` sign x the natural parameters of a normal distribution, taken about the
 * score's point. `moments` holds its mean and then its covariance, and is overwritten. */
static void add_natural_parameters(const Score *score, double *moments, double sign,
                                   double *estimate) {
    int size = score->size;
    double *cholesky = moments + size;
    add_doubles(moments, -1, score->point, (size_t)size);
    nk_cholesky(cholesky, size);
    for (int i = 0; i < size; i++) {
        double column[PROBLEM_MAX_UNKNOWNS] = {0};
        column[i] = 1;
        nk_cholesky_solve(cholesky, column, size);
        estimate[i] += sign * nk_dot(column, moments, size);
        for (int j = 0; j < size; j++)
            NK_ROW(estimate, 1 + i, size)[j] += sign * column[j];
    }
}

/* The sd of a parameter's random walk at one time. The walk discounts the information that earlier
 * observations carry through the state, by the ratio of its variance to the initial perturbation's.
 * That ratio must also go as the square of the scale, or the extrapolation would not remove its
 * bias. */
static double walk_sd(const Score *score, int filter, int unknown) {
    double initial_sd = scale_of(filter) * score->width[unknown];
    return initial_sd * fmin(initial_sd / score->sd[unknown], 1) /
           sqrt(score->inference->series->length);
}

/* The parameters start about a width from the point, and then follow a random walk. Each block of
 * times multiplies their distribution by a nearly normal factor, and the product of those factors
 * is the likelihood. */
static Status by_filtering(Memory *memory, Score *score, NkRange batch) {
    enum { BLOCKS = 32 };
    int size = score->size;
    int times = score->inference->series->length;
    int max_length = times / BLOCKS + 1;
    int count = 2 * batch.count;
    size_t length = score_length(score);
    FilterBatch *filters = filter_batch_create(memory, score->inference,
                                               (FilterBatchShape){.count = count,
                                                                  .size = score->plan.particles,
                                                                  .extra_rows = size,
                                                                  .random_walk = true});
    double *moments = HOST_ARRAY(memory, double, count + 1, length);
    double *estimates = HOST_ARRAY(memory, double, count, length);
    double *sd = HOST_ARRAY(memory, double, count, size);
    if (memory->counting)
        return STATUS_OK;
    double *scratch = NK_ROW(moments, count, length);
    filters->args.options.walk.persistence = filters->args.options.walk.initial_scale = 1;
    prepare_filters(filters, score, batch.first, sd);
    for (int i = 0; i < count; i++)
        copy_doubles(NK_ROW(moments, i, length), score->point, (size_t)size);
    /* The first time is a block by itself, since its perturbation has another sd. */
    for (NkRange block = {0, 1}; block.first < times; block.first += block.count) {
        block.count = block.first == 0 ? 1 : (int)fmin(max_length, times - block.first);
        for (int i = 0; i < count; i++) {
            double *distribution = NK_ROW(moments, i, length);
            for (int j = 0; j < size; j++)
                NK_CELL(distribution, 1 + j, size, j) +=
                    block.count * pow(NK_ROW(sd, i, size)[j], 2);
            add_natural_parameters(score, distribution, -1, NK_ROW(estimates, i, length));
        }
        TRY(run_block(filters, block, 0, size, moments));
        for (int i = 0; i < count; i++) {
            copy_doubles(scratch, NK_ROW(moments, i, length), length);
            add_natural_parameters(score, scratch, 1, NK_ROW(estimates, i, length));
        }
        for (int i = 0; i < count * size; i++)
            sd[i] = walk_sd(score, i / size, i % size);
        filter_batch_put(filters, filters->args.options.walk.sd, (size_t)size, sd);
    }
    extrapolate(filters, score, batch, estimates);
    return STATUS_OK;
}

/* Each particle carries the sums of its perturbations over the last three blocks of times. */
enum { NOISE_SUMS = 3 };

/* Adds one block's terms: the mean of its sum, and the covariance of that sum with itself and with
 * the previous block's. */
static void add_block(const Score *score, const double *moments, int block, int block_length,
                      const double *sd, double *estimate) {
    int size = score->size;
    int current = block % NOISE_SUMS * size;
    int previous = (block + NOISE_SUMS - 1) % NOISE_SUMS * size;
    const double *covariance = NK_ROW(moments, 1, NOISE_SUMS * size);
    for (int i = 0; i < size; i++) {
        estimate[i] += moments[current + i] / sd[i];
        for (int j = 0; j < size; j++) {
            double sum = NK_ROW(covariance, current + i, NOISE_SUMS * size)[current + j] -
                         (i == j ? block_length : 0);
            if (block > 0)
                sum += NK_ROW(covariance, current + i, NOISE_SUMS * size)[previous + j] +
                       NK_ROW(covariance, previous + i, NOISE_SUMS * size)[current + j];
            NK_ROW(estimate, 1 + i, size)[j] -= sum / (sd[i] * sd[j]);
        }
    }
}

/* The parameters are perturbed independently at every time. The perturbations' moments are read one
 * or two blocks later, which is fixed-lag smoothing. */
static Status by_smoothing(Memory *memory, Score *score, NkRange batch) {
    int size = score->size;
    int times = score->inference->series->length;
    int lag = score->plan.lag;
    size_t length = (size_t)(NOISE_SUMS * size) * (size_t)(NOISE_SUMS * size + 1);
    FilterBatch *filters =
        filter_batch_create(memory, score->inference,
                            (FilterBatchShape){.count = 2 * batch.count,
                                               .size = score->plan.particles,
                                               .extra_rows = (1 + NOISE_SUMS) * size,
                                               .random_walk = true});
    double *moments = HOST_ARRAY(memory, double, 2 * batch.count, length);
    double *estimates = HOST_ARRAY(memory, double, 2 * batch.count, score_length(score));
    double *sds = HOST_ARRAY(memory, double, 2 * batch.count, size);
    if (memory->counting)
        return STATUS_OK;
    filters->args.options.walk.initial_scale = 1;
    prepare_filters(filters, score, batch.first, sds);
    for (int block = 0; block * lag < times; block++) {
        NkRange span = nk_subrange(block, lag, times);
        filters->args.options.walk.noise_sum = 1 + block % NOISE_SUMS;
        TRY(run_block(filters, span, size, NOISE_SUMS * size, moments));
        for (int i = 0; i < 2 * batch.count; i++) {
            const double *sd = NK_ROW(sds, i, size);
            double *estimate = NK_ROW(estimates, i, score_length(score));
            if (block > 0)
                add_block(score, NK_ROW(moments, i, length), block - 1, lag, sd, estimate);
            if (span.first + span.count == times)
                add_block(score, NK_ROW(moments, i, length), block, span.count, sd, estimate);
        }
    }
    extrapolate(filters, score, batch, estimates);
    return STATUS_OK;
}

/* The noise grows as sqrt(times) / width^2. So a short series, whose log likelihood is furthest
 * from quadratic, can afford narrow perturbations. */
static double filtering_perturbation(int times) {
    return fmin(0.22 * pow(times, 0.25), 0.7);
}

static double smoothing_perturbation(int times) {
    return 1.3 * (0.22 * pow(times, 0.25));
}

/* A few large filters keep the bias of a covariance below its noise. */
const ScoreMethod score_iterated_filtering = {"iterated_filtering", by_filtering,
                                              .particles = 131072, .replicates = 8,
                                              .perturbation = filtering_perturbation};

const ScoreMethod score_iterated_smoothing = {
    "iterated_smoothing",
    by_smoothing,
    .particles = 131072,
    .replicates = 8,
    .perturbation = smoothing_perturbation,
    .advice = "iterated_smoothing gives it only on very short data, so leave score.method out"};
