#include "autoregression.h"

#include "cpu/cpu.h"
#include "model/kernels.h"
#include "smc/filter/capabilities.h"
#include "support.h"

static const double MEMORY = 0.8, DRIFT = 0.5, NOISE = 0.7;

static const char MODEL[] = "#include <nestor/model.h>\n"
                            "PARAMS(offset);\n"
                            "STATE(level);\n"
                            "OBSERVATION(reading);\n"
                            "INITIAL { sample(x->level, normal(0, 1)); }\n"
                            "TRANSITION { sample(next->level, normal(0.8 * x->level, 0.5)); }\n"
                            "OBSERVE { sample(y->reading, normal(p->offset + x->level, 0.7)); }\n";

static double reading_at(int time) {
    return 0.5 + sin(0.6 * time) + 0.6 * cos(2.9 * time);
}

static const TimeSeries *make_series(Arena *arena) {
    TimeSeries *series = ARENA_NEW(arena, TimeSeries, 1);
    *series = (TimeSeries){.path = "readings",
                           .max_step = INFINITY,
                           .observation_size = 1,
                           .rule = ARENA_NEW(arena, NkFieldRule, 1)};
    time_series_allocate(arena, series, TIMES);
    for (int time = 0; time < TIMES; time++)
        time_series_append(series, (NkTimePoint){time, time > 0, .substeps = time > 0},
                           (TimePointOrigin){TIME_POINT_DATA, .line = time + 1},
                           (double[]){reading_at(time)}, NULL);
    return series;
}

Inference *autoregression_inference(Arena *arena, const FilterMethod *method) {
    static Model model;
    static Problem problem;
    static NestorDistribution prior;
    static double offset = OFFSET;
    static int zero;
    Status status = model_describe(
        arena, (ModelSource){.path = "autoregression.c", .text = bytes_of(MODEL)}, &model);
    cr_assert_eq(status, STATUS_OK, "%s", error_message());
    prior = nestor_distribution_normal(0, 1);
    problem = (Problem){&model,
                        &offset,
                        .unknowns = 1,
                        .unknown_index = &zero,
                        .prior = &prior,
                        .is_target = &zero,
                        .series = make_series(arena),
                        .kernels = KERNELS_BOOTSTRAP | KERNELS_PER_PARTICLE | KERNELS_BACKWARD |
                                   KERNELS_KALMAN | KERNELS_GUIDED | KERNELS_ENSEMBLE};
    Recipe recipe = kernels_recipe(arena, &problem, kernels_common_target());
    Library library;
    cr_assert_eq(library_load(arena, &recipe, &library), STATUS_OK, "%s", error_message());
    Backend *backend = cpu_backend_create(arena, 1);
    cpu_backend_attach(backend, library.handle);
    Inference *inference =
        inference_create(&(Memory){.arena = arena, .backend = backend}, &problem, 1);
    Capabilities capabilities;
    cr_assert_eq(capabilities_gather(inference, &capabilities), STATUS_OK, "%s", error_message());
    inference->method = method;
    inference->base_args.threshold = 0.5;
    return inference;
}

ExactStates autoregression_states(double offset) {
    ExactStates exact = {0};
    double mean = 0;
    double variance = 1;
    for (int time = 0; time < TIMES; time++) {
        double innovation = reading_at(time) - offset - mean;
        double total = variance + NOISE * NOISE;
        exact.log_likelihood -= 0.5 * (innovation * innovation / total + log(2 * M_PI * total));
        exact.smoothed[time] = exact.filtered[time] = mean + variance / total * innovation;
        exact.filtered_sd[time] = NOISE * sqrt(variance / total);
        mean = MEMORY * exact.filtered[time];
        variance = pow(MEMORY * exact.filtered_sd[time], 2) + DRIFT * DRIFT;
    }
    for (int time = TIMES - 2; time >= 0; time--) {
        double filtered = pow(exact.filtered_sd[time], 2);
        double gain = MEMORY * filtered / (MEMORY * MEMORY * filtered + DRIFT * DRIFT);
        exact.smoothed[time] += gain * (exact.smoothed[time + 1] - MEMORY * exact.filtered[time]);
    }
    return exact;
}

ExactLikelihood autoregression_likelihood(void) {
    double below = autoregression_states(-1).log_likelihood;
    double centre = autoregression_states(0).log_likelihood;
    double above = autoregression_states(1).log_likelihood;
    return (ExactLikelihood){centre, (above - below) / 2, 2 * centre - above - below};
}

void run_to_end(const Resumable *resumable) {
    while (resumable->progress(resumable->self) < 1)
        cr_assert_eq(resumable->step(resumable->self), STATUS_OK, "%s", error_message());
}
