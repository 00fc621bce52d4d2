/* The iterated auxiliary particle filter (Guarniero, Johansen and Lee, 2017). A guided pass gives
 * the states. A small pilot filter then fits the twists, backwards in time, and the filters make a
 * second pass for the likelihood. */
#include "comm/comm.h"
#include "kernel/filter/cpu_only_args.h"
#include "numerics/quadratic.h"
#include "smc/filter/shared_stages.h"

/* A fitted twist is close to the optimal one, so it needs fewer defensive draws than a guide
 * does. */
static const double DEFENSIVE_FRACTION = 0.01;

/* The twists are abandoned if pilots' log likelihoods fall far below the guided pass's, which means
 * one mode of several or a bad fit, or if they vary more than its own do, allowing for size. The
 * guided pass is sometimes too high by chance, so pilots that agree with each other may fall
 * further short. */
static const double MAX_SHORTFALL = 3;
static const double MAX_AGREED_SHORTFALL = 15;
static const double MAX_SD_RATIO = 1.5;
enum { VALIDATION_RUNS = 3 };

typedef struct {
    FilterRun *filter_run;
    FilterBatch *pilot; /* one filter, on the root */
    struct {
        double iterations, times_done, abandoned;
        double min_ess; /* of the guided pass, on the root */
    } state;
    size_t length;
    double *twist; /* [times][length] */
    QuadraticFit quadratic;
} TwistedFilter;

/* An early twist may send particles where the model overflows, so the pilot's failures are not
 * kept. */
static Status run_pilot(const TwistedFilter *twisted, int attempt) {
    Inference *inference = twisted->pilot->inference;
    FilterFailures before = inference->failures;
    filter_run_prepare(twisted->pilot, 2 + (uint32_t)twisted->state.iterations + (uint32_t)attempt);
    filter_batch_run(twisted->pilot, KERNEL_twisted_filter, 0, twisted->pilot->args.series.length);
    Status status = filter_batch_gather_status(twisted->pilot);
    inference->failures = before;
    return status;
}

static Status validate_twists(TwistedFilter *twisted) {
    const FilterRun *filter_run = twisted->filter_run;
    const FilterBatch *filters = filter_run->filters;
    TRY(filter_batch_gather_status(filters));
    double log_likelihood[VALIDATION_RUNS];
    for (int i = 0; i < VALIDATION_RUNS; i++) {
        TRY(run_pilot(twisted, i));
        log_likelihood[i] = twisted->pilot->status->log_likelihood;
    }
    MeanSd pilots = sample_mean_sd((Sample){log_likelihood, VALIDATION_RUNS, 1});
    Sample guided = {&filters->status->log_likelihood, (size_t)filter_run->plan.replicates,
                     sizeof(NkFilterStatus) / sizeof(double)};
    double expected_sd =
        sample_mean_sd(guided).sd * sqrt((double)filters->args.size / twisted->pilot->args.size);
    twisted->state.abandoned =
        !(pilots.mean >= sample_log_mean_exp(guided).value -
                             (pilots.sd < 1 ? MAX_AGREED_SHORTFALL : MAX_SHORTFALL)) ||
        (guided.count > VALIDATION_RUNS && pilots.sd > MAX_SD_RATIO * expected_sd + 0.1);
    twisted->state.iterations++;
    twisted->state.min_ess = INFINITY;
    for (int time_index = 0; time_index < filter_run->bands.times; time_index++)
        twisted->state.min_ess =
            fmin(twisted->state.min_ess, NK_ROW(filter_run->by_time, time_index, 2)[1]);
    twisted->state.times_done = twisted->state.abandoned * filters->args.series.length;
    return STATUS_OK;
}

static Status fit_twists(TwistedFilter *twisted) {
    const FilterBatch *pilot = twisted->pilot;
    const NkFilterBatchArgs *args = &pilot->args;
    TRY(run_pilot(twisted, 0));
    twisted->state.iterations++;
    for (int time_index = args->series.length - 1;
         comm_is_root() && pilot->status->log_likelihood > -INFINITY && time_index >= 0;
         time_index--) {
        const double *frame = NK_ROW(args->history, time_index, args->frame_length);
        filter_batch_run(pilot, KERNEL_twist_targets, time_index, time_index);
        quadratic_fit(&twisted->quadratic, NK_ROW(frame, 2, args->size), frame + args->size,
                      NK_ROW(twisted->twist, time_index, twisted->length));
    }
    comm_broadcast(twisted->twist, (size_t)args->series.length * twisted->length * sizeof(double));
    return STATUS_OK;
}

static Status extra_step(void *self) {
    TwistedFilter *twisted = self;
    FilterRun *filter_run = twisted->filter_run;
    NkFilterBatchArgs *args = &filter_run->filters->args;
    if (twisted->state.iterations <= filter_run->plan.iterations)
        return twisted->state.iterations < filter_run->plan.iterations ? fit_twists(twisted)
                                                                       : validate_twists(twisted);
    int first = (int)twisted->state.times_done;
    twisted->state.times_done = fmin(first + args->block_length, args->series.length);
    args->options.guidance = twisted->pilot->args.options.guidance;
    args->strict = false;
    filter_batch_run(filter_run->filters, KERNEL_twisted_filter, first,
                     (int)twisted->state.times_done);
    return filter_run_collect(filter_run, first, (int)twisted->state.times_done,
                              COLLECT_LIKELIHOOD);
}

static double progress(const void *self) {
    const TwistedFilter *twisted = self;
    return 0.5 * (twisted->state.iterations / (twisted->filter_run->plan.iterations + 1) +
                  twisted->state.times_done / twisted->pilot->args.series.length);
}

static Status finish(void *self) {
    const TwistedFilter *twisted = self;
    twisted->filter_run->fitted_twists = true;
    twisted->filter_run->untwisted = twisted->state.abandoned > 0;
    twisted->filter_run->guided_ess = twisted->state.min_ess;
    return STATUS_OK;
}

static void attach(Memory *memory, FilterRun *filter_run) {
    Inference *inference = filter_run->filters->inference;
    int times = inference->series->length;
    int fields = filter_run->bands.state_fields;
    int size = round_up_to_vector(fmax(128, 8 * quadratic_terms(fields)));
    TwistedFilter *twisted = ARENA_NEW(memory->arena, TwistedFilter, 1);
    *twisted = (TwistedFilter){
        .filter_run = filter_run,
        .pilot = filter_batch_create(
            memory, inference,
            filter_method_shape(inference,
                                (FilterBatchShape){.count = 1, .size = size, .depth = times})),
        .length = nk_twist_length(fields),
        .quadratic = quadratic_create(memory, fields, size)};
    twisted->twist =
        resumable_array(&filter_run->resumable, memory, "twist", (size_t)times * twisted->length);
    twisted->pilot->args.strict = false;
    twisted->pilot->args.options.guidance =
        (NkGuidance){true, 0, DEFENSIVE_FRACTION, twisted->twist};
    resumable_add_field(&filter_run->resumable,
                        (CheckpointField){"twisting", &twisted->state.iterations, .count = 4});
    filter_run->hooks =
        (FilterHooks){twisted, .extra_step = extra_step, .progress = progress, .finish = finish};
}

/* The state is limited because the fit of a twist grows as the sixth power of its size. */
const FilterMethod filter_twisted = {"twisted",
                                     FILTER_PARTICLE,
                                     KERNEL_guided_filter,
                                     KERNELS_GUIDED | KERNELS_TWISTED,
                                     .needs = {{NK_CANNOT_REPARAMETERISE, ADVISE_BOOTSTRAP}},
                                     .needs_hidden_state = true,
                                     .single_transitions = true,
                                     .limits = {16, 128, "nested or enkf"},
                                     .defaults = {.particles = 1024, .iterations = 3},
                                     .extend_shape = guided_extend_shape,
                                     .attach = attach};
