/* The score and the information with neither derivatives nor a transition density. The parameters
 * are perturbed, and the data's effect on the perturbations' mean and covariance gives the
 * estimates (Ionides, Breto and King, 2006; Doucet, Jacob and Rubenthaler, 2013). The bias is
 * proportional to the perturbations' variance, so each replicate runs filters at two scales and
 * extrapolates to zero. */
#include "kernel/linalg/algebra.h"
#include "smc/fit/score.h"

/* A filter's perturbation sd, as a fraction of the widths. */
static double scale_of(int swarm) {
    return swarm % 2 ? 1 : 0.5;
}

/* Starts the filters at the score's point, and sets their perturbation sds, also in
 * sd[filters][unknowns]. `first` is the batch's first replicate. */
static void prepare(const FilterBatch *filters, const Score *score, int first, double *sd) {
    int size = score->size;
    for (int i = 0; i < filters->islands.total; i++) {
        filter_batch_place(filters, i, 0, score->position);
        copy_doubles(NK_ROW(sd, i, size), score->position, (size_t)size);
    }
    filter_batch_put(filters, filters->args.walk.centre, (size_t)size, sd);
    for (int i = 0; i < filters->islands.total * size; i++)
        sd[i] = scale_of(i / size) * score->width[i % size];
    filter_batch_put(filters, filters->args.walk.sd, (size_t)size, sd);
    filter_batch_name(filters, 0, 2 * first);
    filter_batch_upload(filters);
}

static void extrapolate(const FilterBatch *filters, const Score *score, NkRange wave,
                        const double *own) {
    for (int i = 0; i < wave.count; i++)
        score_extrapolate(score, wave.first + i, NK_ROW(own, 2 * i, score_length(score)),
                          NK_ROW(filters->standing, i, 2)->log_likelihood);
}

static Status run_block(const FilterBatch *filters, NkRange rows, int first_row, int width,
                        double *moments) {
    filter_batch_run(filters, KERNEL_perturbed_filter, rows.first, rows.first + rows.count);
    TRY(filter_batch_gather_status(filters));
    filter_batch_moments(filters, first_row, width, moments);
    for (int i = 0; i < filters->islands.total; i++)
        if (filters->standing[i].log_likelihood == -INFINITY)
            nk_fill(NK_ROW(moments, i, width * (width + 1)), NAN, width * (width + 1));
    return STATUS_OK;
}

/* Adds to `estimate` sign x the natural parameters of a normal distribution, taken about the
 * score's point. `moments` holds its mean and then its covariance, and is overwritten. */
static void add_natural(const Score *score, double *moments, double sign, double *estimate) {
    int size = score->size;
    double *root = moments + size;
    add_doubles(moments, -1, score->position, (size_t)size);
    nk_cholesky(root, size);
    for (int i = 0; i < size; i++) {
        double column[PROBLEM_MAX_UNKNOWNS] = {0};
        column[i] = 1;
        nk_solve(root, column, size);
        estimate[i] += sign * nk_dot(column, moments, size);
        for (int j = 0; j < size; j++)
            NK_ROW(estimate, 1 + i, size)[j] += sign * column[j];
    }
}

/* The sd of a parameter's random walk at one time. The walk discounts the information that earlier
 * observations carry through the state, by the ratio of its variance to the initial perturbation's.
 * That ratio must also go as the square of the scale, or the extrapolation would not remove its
 * bias. */
static double walk_sd(const Score *score, int swarm, int unknown) {
    double first = scale_of(swarm) * score->width[unknown];
    return first * fmin(first / score->sd[unknown], 1) / sqrt(score->inference->record->rows);
}

/* The parameters start about a width from the point, and then follow a random walk. Each block of
 * times multiplies their distribution by a nearly normal factor, and the product of those factors
 * is the likelihood. */
Status score_by_filtering(Memory *memory, Score *score, NkRange wave) {
    enum { BLOCKS = 32 };
    int size = score->size;
    int rows = score->inference->record->rows;
    int longest = rows / BLOCKS + 1;
    int count = 2 * wave.count;
    size_t length = score_length(score);
    FilterBatch *filters = filter_batch_create(
        memory, score->inference,
        (FilterBatchShape){
            .count = count, .size = score->plan.particles, .more_rows = size, .walks = true});
    double *moments = HOST_ARRAY(memory, double, count + 1, length);
    double *own = HOST_ARRAY(memory, double, count, length);
    double *sd = HOST_ARRAY(memory, double, count, size);
    if (memory->counting)
        return STATUS_OK;
    double *spare = NK_ROW(moments, count, length);
    filters->args.walk.kept = filters->args.walk.opening = 1;
    prepare(filters, score, wave.first, sd);
    for (int i = 0; i < count; i++)
        copy_doubles(NK_ROW(moments, i, length), score->position, (size_t)size);
    /* The first time is a block by itself, since its perturbation has another sd. */
    for (NkRange block = {0, 1}; block.first < rows; block.first += block.count) {
        block.count = block.first == 0 ? 1 : (int)fmin(longest, rows - block.first);
        for (int i = 0; i < count; i++) {
            double *distribution = NK_ROW(moments, i, length);
            for (int j = 0; j < size; j++)
                NK_ROW(distribution, 1 + j, size)
            [j] += block.count * pow(NK_ROW(sd, i, size)[j], 2);
            add_natural(score, distribution, -1, NK_ROW(own, i, length));
        }
        TRY(run_block(filters, block, 0, size, moments));
        for (int i = 0; i < count; i++) {
            copy_doubles(spare, NK_ROW(moments, i, length), length);
            add_natural(score, spare, 1, NK_ROW(own, i, length));
        }
        for (int i = 0; i < count * size; i++)
            sd[i] = walk_sd(score, i / size, i % size);
        filter_batch_put(filters, filters->args.walk.sd, (size_t)size, sd);
    }
    extrapolate(filters, score, wave, own);
    return STATUS_OK;
}

/* Each particle carries the sums of its perturbations over the last three blocks of times. */
enum { TALLIES = 3 };

/* Adds one block's terms: the mean of its sum, and the covariance of that sum with itself and with
 * the previous block's. */
static void add_block(const Score *score, const double *moments, int block, int rows,
                      const double *sd, double *estimate) {
    int size = score->size;
    int own = block % TALLIES * size;
    int before = (block + TALLIES - 1) % TALLIES * size;
    const double *covariance = NK_ROW(moments, 1, TALLIES * size);
    for (int i = 0; i < size; i++) {
        estimate[i] += moments[own + i] / sd[i];
        for (int j = 0; j < size; j++) {
            double sum = NK_ROW(covariance, own + i, TALLIES * size)[own + j] - (i == j ? rows : 0);
            if (block > 0)
                sum += NK_ROW(covariance, own + i, TALLIES * size)[before + j] +
                       NK_ROW(covariance, before + i, TALLIES * size)[own + j];
            NK_ROW(estimate, 1 + i, size)[j] -= sum / (sd[i] * sd[j]);
        }
    }
}

/* The parameters are perturbed independently at every time. The perturbations' moments are read one
 * or two blocks later, which is fixed-lag smoothing. */
Status score_by_smoothing(Memory *memory, Score *score, NkRange wave) {
    int size = score->size;
    int rows = score->inference->record->rows;
    int lag = score->plan.lag;
    size_t length = (size_t)(TALLIES * size) * (size_t)(TALLIES * size + 1);
    FilterBatch *filters = filter_batch_create(memory, score->inference,
                                               (FilterBatchShape){.count = 2 * wave.count,
                                                                  .size = score->plan.particles,
                                                                  .more_rows = (1 + TALLIES) * size,
                                                                  .walks = true});
    double *moments = HOST_ARRAY(memory, double, 2 * wave.count, length);
    double *own = HOST_ARRAY(memory, double, 2 * wave.count, score_length(score));
    double *sds = HOST_ARRAY(memory, double, 2 * wave.count, size);
    if (memory->counting)
        return STATUS_OK;
    filters->args.walk.opening = 1;
    prepare(filters, score, wave.first, sds);
    for (int block = 0; block * lag < rows; block++) {
        NkRange run = nk_piece(block, lag, rows);
        filters->args.walk.tally = 1 + block % TALLIES;
        TRY(run_block(filters, run, size, TALLIES * size, moments));
        for (int i = 0; i < 2 * wave.count; i++) {
            const double *sd = NK_ROW(sds, i, size);
            double *estimate = NK_ROW(own, i, score_length(score));
            if (block > 0)
                add_block(score, NK_ROW(moments, i, length), block - 1, lag, sd, estimate);
            if (run.first + run.count == rows)
                add_block(score, NK_ROW(moments, i, length), block, run.count, sd, estimate);
        }
    }
    extrapolate(filters, score, wave, own);
    return STATUS_OK;
}
