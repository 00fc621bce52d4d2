#include "session/filter_requirements.h"

#include <string.h>

/* The work for each Rao-Blackwellised particle grows as the cube of its linear fields. */
enum { MAX_LINEAR_FIELDS = 32 };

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

Status filter_method_require_structure(const Run *run, const FilterMethod *method,
                                       const char *key) {
    const Model *model = &run->model;
    Location location = run_location(run, key);
    if (method->needs_hidden_state && !model_has_hidden_state(model))
        return BAD_INPUT(location, "%s is for a hidden state, and %s has no %s; leave %s out",
                         method->name, model->source.path, model->state.line ? "OBSERVE" : "STATE",
                         key);
    if (method->needs_linear_fields &&
        (run->problem.linear_size == 0 || run->problem.linear_size > MAX_LINEAR_FIELDS))
        return BAD_INPUT(run_location(run, run->problem.linear_size ? "filter.linear" : key),
                         "%s needs filter.linear to name from 1 to %d of the state's values: "
                         "those in which the model is linear, given the rest",
                         method->name, MAX_LINEAR_FIELDS);
    if (method->limits.state && (model->state.elements.count > method->limits.state ||
                                 model->observation.elements.count > method->limits.observed))
        return BAD_INPUT(location,
                         "%s takes at most %d values in STATE and %d in OBSERVATION, and the model "
                         "has %d and %d; filter.method %s takes more",
                         method->name, method->limits.state, method->limits.observed,
                         model->state.elements.count, model->observation.elements.count,
                         method->limits.alternatives);
    return STATUS_OK;
}

Status filter_method_require_capabilities(const InferenceSession *session,
                                          const FilterMethod *method, bool advises) {
    TRY(method->kind == FILTER_ENSEMBLE
            ? inference_session_require(session, NK_CANNOT_SIMULATE, NULL)
            : inference_session_require_density(session));
    return inference_session_require_all(session, method->needs, advises);
}

static Status use_method(InferenceSession *session, const FilterMethod *method) {
    TRY(method->single_transitions ? inference_session_split_substeps(session) : STATUS_OK);
    session->inference->method = method;
    NkFilterBatchArgs *base_args = &session->inference->base_args;
    bool exact = session->proof.adapted;
    base_args->options.kalman.linearity = session->proof.linearity;
    base_args->options.kalman.tests_linearity =
        method->needs_linear_model && !session->proof.linear;
    base_args->options.guidance = (NkGuidance){method->looks_ahead, exact ? 0 : GAUSS_NEWTON_STEPS,
                                               exact ? 0 : DEFENSIVE_FRACTION, NULL};
    base_args->options.ensemble.by_distributions =
        method->likelihood == LIKELIHOOD_OF_NORMAL_PREDICTIONS &&
        !(session->capabilities.traits & NK_NON_NORMAL_OBSERVATION);
    return STATUS_OK;
}

static bool asks_for_particles(const Run *run) {
    static const char *const keys[] = {"particles", "replicates",      "resampling", "lag",
                                       "moves",     "inner_particles", NULL};
    /* Skip "particles" for a fit, whose default method counts parameter particles with that key. */
    bool asks = settings_given(&run->settings, "islands") ||
                (strcmp(run->command, "filter") == 0 && run->settings.filter.keep_sample);
    for (const char *const *key = keys + (strcmp(run->command, "fit") == 0); *key; key++)
        asks |=
            settings_given(&run->settings, arena_printf(run->arena, "%s.%s", run->command, *key));
    return asks;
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
           !asks_for_particles(&session->run) && can_afford_kalman(&session->run);
}

static Status choose_automatically(InferenceSession *session, KalmanUse kalman_use) {
    TRY(inference_session_require_density(session));
    if (!inference_session_has_latent_noise(session))
        return use_method(session, &filter_exact);
    if (kalman_use == KALMAN_NEVER || (kalman_use == KALMAN_IF_PROVED && !session->proof.linear))
        return use_method(session, &filter_bootstrap);
    Status linear =
        capabilities_require_linear(session->inference, &session->capabilities, &session->proof);
    TRY(linear == STATUS_BAD_INPUT ? STATUS_OK : linear);
    return use_method(session, linear == STATUS_OK ? &filter_kalman : &filter_bootstrap);
}

Status filter_method_choose(InferenceSession *session, const FilterMethod *choice,
                            KalmanUse kalman_use, const char *advice) {
    if (!choice)
        return choose_automatically(session, kalman_use);
    TRY(filter_method_require_capabilities(session, choice, true));
    if (choice->needs_linear_model)
        TRY(inference_session_advise(session,
                                     capabilities_require_linear(session->inference,
                                                                 &session->capabilities,
                                                                 &session->proof),
                                     advice));
    return use_method(session, choice);
}
