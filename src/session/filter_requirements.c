#include "session/filter_requirements.h"

#include "session/run_loop.h"
#include "smc/filter/methods.h"

#include <string.h>

/* Limits on the state's size. The work per particle grows as its cube in the guided and
 * Rao-Blackwellised filters, and the fit of a twist grows as its sixth power. */
enum {
    MAX_GUIDED_FIELDS = 32,
    MAX_LINEAR_FIELDS = 32,
    MAX_TWISTED_FIELDS = 16,
    MAX_NESTED_FIELDS = 1024
};

/* For a guided proposal that is only approximate: the number of Gauss-Newton steps, and the weight
 * of the prior transition in the defensive mixture. */
enum { GAUSS_NEWTON_STEPS = 2 };
static const double DEFENSIVE_FRACTION = 0.2;

/* Limits for choosing the Kalman filter by default. Its work grows as the cube of the state's size,
 * and a smoother's memory as the square, so beyond them particles cost far less. A fit uses small
 * particle filters, which win sooner but collapse if many values are observed at once. */
enum { MAX_KALMAN_FIELDS = 1024, MAX_FITTED_KALMAN_FIELDS = 128, FEW_OBSERVED = 16 };
static const double MAX_KALMAN_HISTORY_BYTES = 2e9;

Status filter_method_bind_linear(Run *run) {
    const FieldGroup *state = &run->model.state;
    const Tree *names = run->settings.filter.linear;
    bool is_list = names && names->kind == TREE_LIST;
    bool *linear = ARENA_NEW(run->arena, bool, state->elements.count);
    for (const Tree *item = is_list ? names->first : names; item;
         item = is_list ? item->next : NULL) {
        const char *name = tree_is_scalar(item) ? item->text : "...";
        NkRange elements = field_group_find(state, name);
        if (elements.count == 0)
            return BAD_INPUT(item->location, "'%s' is not a field of the model's STATE; %s", name,
                             names_suggest(run->arena, state->fields, name));
        for (int i = 0; i < elements.count; i++)
            linear[elements.first + i] = true;
    }
    run->problem.linear_index = ARENA_NEW(run->arena, int, state->elements.count);
    for (int i = 0; i < state->elements.count; i++)
        if (linear[i])
            run->problem.linear_index[run->problem.linear_size++] = i;
    return STATUS_OK;
}

Status filter_method_require_structure(const Run *run, FilterMethod method, const char *key) {
    const Model *model = &run->model;
    unsigned kernels = filter_traits[method].kernel_groups;
    Location location = run_location(run, key);
    if (method <= FILTER_EXACT || method == FILTER_COUPLED)
        return STATUS_OK;
    if (!model_has_hidden_state(model))
        return BAD_INPUT(location, "%s is for a hidden state, and %s has no %s; leave %s out",
                         filter_names[method], model->source.path,
                         model->state.line ? "OBSERVE" : "STATE", key);
    if (method == FILTER_RAO_BLACKWELL &&
        (run->problem.linear_size == 0 || run->problem.linear_size > MAX_LINEAR_FIELDS))
        return BAD_INPUT(run_location(run, run->problem.linear_size ? "filter.linear" : key),
                         "marginal needs filter.linear to name from 1 to %d of the state's values: "
                         "those in which the model is linear, given the rest",
                         MAX_LINEAR_FIELDS);
    int max_state = kernels & KERNELS_TWISTED  ? MAX_TWISTED_FIELDS
                    : kernels & KERNELS_GUIDED ? MAX_GUIDED_FIELDS
                    : kernels & KERNELS_NESTED ? MAX_NESTED_FIELDS
                                               : MODEL_MAX_ELEMENTS;
    int max_observed = kernels & KERNELS_GUIDED ? 8 * max_state : max_state;
    if (model->state.elements.count > max_state || model->observation.elements.count > max_observed)
        return BAD_INPUT(location,
                         "%s takes at most %d values in STATE and %d in OBSERVATION, and the model "
                         "has %d and %d; filter.method %s takes more",
                         filter_names[method], max_state, max_observed, model->state.elements.count,
                         model->observation.elements.count,
                         kernels & KERNELS_NESTED ? "enkf" : "nested or enkf");
    return STATUS_OK;
}

Status filter_method_require_capabilities(const InferenceSession *session, FilterMethod method) {
    static const char use_bootstrap[] =
        "The bootstrap filter, which is the default, does not need that";
    static const struct {
        FilterMethod method;
        int capability;
        const char *advice;
    } requirements[] = {
        {FILTER_KALMAN, NK_CANNOT_LINEARISE, use_bootstrap},
        {FILTER_EKF, NK_CANNOT_LINEARISE, use_bootstrap},
        {FILTER_GUIDED, NK_CANNOT_LINEARISE, use_bootstrap},
        {FILTER_AUXILIARY, NK_CANNOT_LINEARISE, use_bootstrap},
        {FILTER_ADAPTED, NK_CANNOT_LINEARISE, use_bootstrap},
        {FILTER_ADAPTED, NK_CANNOT_ADAPT, "Use auxiliary, which comes as near as it can"},
        {FILTER_TWISTED, NK_CANNOT_REPARAMETERISE, use_bootstrap},
        {FILTER_RAO_BLACKWELL, NK_CANNOT_SCORE_MOVES, use_bootstrap},
        {FILTER_RAO_BLACKWELL, NK_CANNOT_RAO_BLACKWELLISE,
         "Name fewer fields there, or use bootstrap"},
        {FILTER_NESTED, NK_CANNOT_SCORE_MOVES, use_bootstrap},
        {FILTER_DIVIDE_CONQUER, NK_CANNOT_SCORE_MOVES, use_bootstrap},
        {FILTER_DIVIDE_CONQUER, NK_CANNOT_REPARAMETERISE, "Use nested"},
        {FILTER_DIVIDE_CONQUER, NK_CANNOT_DIVIDE_CONQUER, "Use nested"},
        {FILTER_ENKF, NK_CANNOT_SHIFT_STATES,
         "The bootstrap filter, which is the default, does not"},
        {FILTER_TRANSPORT, NK_CANNOT_SHIFT_STATES,
         "The bootstrap filter, which is the default, does not"},
    };
    TRY(filter_method_is_ensemble(method)
            ? inference_session_require(session, NK_CANNOT_SIMULATE, NULL)
            : inference_session_require_density(session));
    for (size_t i = 0; i < sizeof requirements / sizeof *requirements; i++)
        TRY(requirements[i].method == method
                ? inference_session_require(session, requirements[i].capability,
                                            requirements[i].advice)
                : STATUS_OK);
    return STATUS_OK;
}

static Status configure_method(InferenceSession *session, FilterMethod method) {
    TRY(filter_traits[method].single_transitions ? inference_session_split_substeps(session)
                                                 : STATUS_OK);
    NkFilterBatchArgs *base_args = &session->inference->base_args;
    bool exact = session->proof.adapted;
    base_args->guidance =
        (NkGuidance){method == FILTER_AUXILIARY || method == FILTER_ADAPTED,
                     exact ? 0 : GAUSS_NEWTON_STEPS, exact ? 0 : DEFENSIVE_FRACTION, NULL};
    base_args->by_distributions =
        method == FILTER_ENKF && !(session->capabilities.traits & NK_NON_NORMAL_OBSERVATION);
    return STATUS_OK;
}

static bool asks_for_particles(const Run *run) {
    static const char *const keys[] = {"particles", "replicates",      "resampling", "lag",
                                       "moves",     "inner_particles", NULL};
    /* Skip "particles" for a fit, whose default method counts parameter particles with that key. */
    bool asks = tree_find(run->run_file, "islands") ||
                (strcmp(run->command, "filter") == 0 && run->settings.filter.keep_sample);
    for (const char *const *key = keys + (strcmp(run->command, "fit") == 0); *key; key++)
        asks |=
            tree_find(run->run_file, arena_printf(run->arena, "%s.%s", run->command, *key)) != NULL;
    return asks;
}

/* A resumed run must keep the filter method that its checkpoint was made with. */
static bool resumes_with_particles(const Run *run) {
    bool fitting = strcmp(run->command, "fit") == 0;
    const char *stored = run_loop_stored_setting(
        run, arena_printf(run->arena, "%s.%s", run->command, fitting ? "filter" : "method"));
    return stored && strcmp(stored, "kalman") != 0 && strcmp(stored, "rts") != 0;
}

static bool can_afford_kalman(const Run *run) {
    const TimeSeries *series = run->problem.series;
    int fields = run->model.state.elements.count;
    bool particles_suffice =
        strcmp(run->command, "fit") == 0 && series->observation_size <= FEW_OBSERVED;
    double history_bytes =
        strcmp(run->command, "filter") == 0
            ? 0
            : (double)series->length * (double)(nk_kalman_frame_length(fields) * sizeof(double));
    return fields <= (particles_suffice ? MAX_FITTED_KALMAN_FIELDS : MAX_KALMAN_FIELDS) &&
           history_bytes <= MAX_KALMAN_HISTORY_BYTES;
}

bool filter_method_defaults_to_kalman(InferenceSession *session) {
    const Proof *proof = inference_session_proof(session);
    return !proof->noiseless && proof->normal_observations && !proof->may_abort &&
           !asks_for_particles(&session->run) && can_afford_kalman(&session->run) &&
           !resumes_with_particles(&session->run);
}

static FilterMethod choose_automatically(const InferenceSession *session, KalmanUse kalman_use,
                                         Status *status) {
    if (!inference_session_has_latent_noise(session))
        return FILTER_EXACT;
    if (kalman_use == KALMAN_NEVER || (kalman_use == KALMAN_IF_PROVED && !session->proof.linear))
        return FILTER_BOOTSTRAP;
    Status linear =
        capabilities_require_linear(session->inference, &session->capabilities, &session->proof);
    *status = linear == STATUS_BAD_INPUT ? STATUS_OK : linear;
    return linear == STATUS_OK ? FILTER_KALMAN : FILTER_BOOTSTRAP;
}

Status filter_method_choose(InferenceSession *session, int choice, KalmanUse kalman_use,
                            const char *advice) {
    Inference *inference = session->inference;
    Status status = STATUS_OK;
    TRY(filter_method_require_capabilities(session, (FilterMethod)choice));
    if (choice == FILTER_KALMAN)
        status = inference_session_advise(
            session,
            capabilities_require_linear(inference, &session->capabilities, &session->proof),
            advice);
    inference->method = choice == FILTER_EXACT ? choose_automatically(session, kalman_use, &status)
                                               : (FilterMethod)choice;
    inference->base_args.linearity = session->proof.linearity;
    inference->base_args.tests_linearity =
        inference->method == FILTER_KALMAN && !session->proof.linear;
    return choice > FILTER_EXACT ? configure_method(session, inference->method) : status;
}
