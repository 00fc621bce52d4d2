/* The iterated auxiliary particle filter (Guarniero, Johansen and Lee, 2017). A guided pass gives
 * the states. A small pilot filter then fits the twists, backwards in time, and the filters make a
 * second pass for the likelihood. */
#include "comm/comm.h"
#include "kernel/filter/cpu_only_args.h"
#include "numerics/quadratic.h"
#include "smc/filter/hooks.h"

/* A fitted twist is close to the optimal one, so it needs fewer defensive draws than a guide
 * does. */
static const double DEFENCE = 0.01;

/* The twists are abandoned if pilots' log likelihoods fall far below the guided pass's, which means
 * one mode of several or a bad fit, or if they vary more than its own do, allowing for size. The
 * guided pass is sometimes too high by chance, so pilots that agree with each other may fall
 * further short. */
static const double ASTRAY = 3;
static const double FAR_ASTRAY = 15;
static const double SCATTER = 1.5;
enum { EXAMS = 3 };

typedef struct {
    FilterRun *filter_run;
    FilterBatch *pilot; /* one filter, on the root */
    struct {
        double lessons, rows, abandoned;
        double least_ess; /* of the guided pass, on the root */
    } tally;
    size_t length;
    double *twist; /* [times][length] */
    Quadratic quadratic;
} Twisting;

/* An early twist may send particles where the model overflows, so the pilot's failures are not
 * kept. */
static Status run_pilot(const Twisting *twisting, int attempt) {
    Inference *inference = twisting->pilot->inference;
    Setbacks before = inference->setbacks;
    filter_run_place(twisting->pilot, 2 + (uint32_t)twisting->tally.lessons + (uint32_t)attempt);
    filter_batch_run(twisting->pilot, KERNEL_twisted_filter, 0, twisting->pilot->args.record.rows);
    Status status = filter_batch_gather_status(twisting->pilot);
    inference->setbacks = before;
    return status;
}

static Status examine(Twisting *twisting) {
    const FilterRun *filter_run = twisting->filter_run;
    const FilterBatch *filters = filter_run->filters;
    TRY(filter_batch_gather_status(filters));
    double exam[EXAMS];
    for (int i = 0; i < EXAMS; i++) {
        TRY(run_pilot(twisting, i));
        exam[i] = twisting->pilot->standing->log_likelihood;
    }
    Spread pilots = sample_spread((Sample){exam, EXAMS, 1});
    Sample guided = {&filters->standing->log_likelihood, (size_t)filter_run->plan.replicates,
                     sizeof(NkFilterStatus) / sizeof(double)};
    double scatter =
        sample_spread(guided).sd * sqrt((double)filters->args.size / twisting->pilot->args.size);
    twisting->tally.abandoned =
        !(pilots.mean >= sample_log_mean(guided).value - (pilots.sd < 1 ? FAR_ASTRAY : ASTRAY)) ||
        (guided.count > EXAMS && pilots.sd > SCATTER * scatter + 0.1);
    twisting->tally.lessons++;
    twisting->tally.least_ess = INFINITY;
    for (int row = 0; row < filter_run->bands.rows; row++)
        twisting->tally.least_ess =
            fmin(twisting->tally.least_ess, NK_ROW(filter_run->by_row, row, 2)[1]);
    twisting->tally.rows = twisting->tally.abandoned * filters->args.record.rows;
    return STATUS_OK;
}

static Status learn(Twisting *twisting) {
    const FilterBatch *pilot = twisting->pilot;
    const NkFilterBatchArgs *args = &pilot->args;
    TRY(run_pilot(twisting, 0));
    twisting->tally.lessons++;
    for (int row = args->record.rows - 1;
         comm_is_root() && pilot->standing->log_likelihood > -INFINITY && row >= 0; row--) {
        const double *frame = NK_ROW(args->history, row, args->frame);
        filter_batch_run(pilot, KERNEL_twist_targets, row, row);
        quadratic_fit(&twisting->quadratic, NK_ROW(frame, 2, args->size), frame + args->size,
                      NK_ROW(twisting->twist, row, twisting->length));
    }
    comm_broadcast(twisting->twist, (size_t)args->record.rows * twisting->length * sizeof(double));
    return STATUS_OK;
}

static Status sequel(void *self) {
    Twisting *twisting = self;
    FilterRun *filter_run = twisting->filter_run;
    NkFilterBatchArgs *args = &filter_run->filters->args;
    if (twisting->tally.lessons <= filter_run->plan.iterations)
        return twisting->tally.lessons < filter_run->plan.iterations ? learn(twisting)
                                                                     : examine(twisting);
    int first = (int)twisting->tally.rows;
    twisting->tally.rows = fmin(first + args->stretch, args->record.rows);
    args->guidance = twisting->pilot->args.guidance;
    args->strict = false;
    filter_batch_run(filter_run->filters, KERNEL_twisted_filter, first, (int)twisting->tally.rows);
    return filter_run_digest(filter_run, first, (int)twisting->tally.rows, DIGEST_LIKELIHOOD);
}

static double progress(const void *self) {
    const Twisting *twisting = self;
    return 0.5 * (twisting->tally.lessons / (twisting->filter_run->plan.iterations + 1) +
                  twisting->tally.rows / twisting->pilot->args.record.rows);
}

static Status conclude(void *self) {
    const Twisting *twisting = self;
    twisting->filter_run->untwisted = twisting->tally.abandoned > 0;
    twisting->filter_run->guided_ess = twisting->tally.least_ess;
    return STATUS_OK;
}

void twisted_mount(Memory *memory, FilterRun *filter_run) {
    Inference *inference = filter_run->filters->inference;
    int rows = inference->record->rows;
    int fields = filter_run->bands.state_fields;
    int size = whole_vectors(fmax(128, 8 * quadratic_terms(fields)));
    Twisting *twisting = ARENA_NEW(memory->arena, Twisting, 1);
    *twisting =
        (Twisting){.filter_run = filter_run,
                   .pilot = filter_batch_create(
                       memory, inference,
                       filter_method_shape(
                           inference, (FilterBatchShape){.count = 1, .size = size, .depth = rows})),
                   .length = nk_twist_length(fields),
                   .quadratic = quadratic_create(memory, fields, size)};
    twisting->twist =
        resumable_array(&filter_run->resumable, memory, "twist", (size_t)rows * twisting->length);
    twisting->pilot->args.strict = false;
    twisting->pilot->args.guidance = (NkGuidance){true, 0, DEFENCE, twisting->twist};
    resumable_add_field(&filter_run->resumable,
                        (CheckpointField){"twisting", &twisting->tally.lessons, .count = 4});
    filter_run->hooks =
        (FilterHooks){twisting, .sequel = sequel, .progress = progress, .conclude = conclude};
}
