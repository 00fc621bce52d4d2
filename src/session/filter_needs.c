#include "session/filter_needs.h"

#include "session/run_loop.h"
#include "smc/filter/methods.h"

#include <string.h>

/* Limits on the state's size. The work per particle grows as its cube in the guided and
 * Rao-Blackwellised filters, and the fit of a twist grows as its sixth power. */
enum { MAX_GUIDED = 32, MAX_MARGINALS = 32, MAX_TWISTED = 16, MAX_COMPONENTS = 1024 };

/* For a guided proposal that is only approximate: the number of Gauss-Newton steps, and the weight
 * of the prior transition in the defensive mixture. */
enum { AIMS = 2 };
static const double DEFENCE = 0.2;

/* Limits for choosing the Kalman filter by default. Its work grows as the cube of the state's size,
 * and a smoother's memory as the square, so beyond them particles cost far less. A fit uses small
 * particle filters, which win sooner but collapse if many values are observed at once. */
enum { MAX_KALMAN_FIELDS = 1024, MAX_FITTED_KALMAN_FIELDS = 128, FEW_OBSERVED = 16 };
static const double MAX_KALMAN_HISTORY_BYTES = 2e9;

Status filter_method_bind_linear(Run *run) {
    const Group *state = &run->model.state;
    const Tree *names = run->settings.filter.linear;
    bool list = names && names->kind == TREE_LIST;
    bool *linear = ARENA_NEW(run->arena, bool, state->elements.count);
    for (const Tree *item = list ? names->first : names; item; item = list ? item->next : NULL) {
        const char *name = tree_is_scalar(item) ? item->text : "...";
        NkRange elements = group_find(state, name);
        if (elements.count == 0)
            return BAD_INPUT(item->place, "'%s' is not a field of the model's STATE; %s", name,
                             names_suggest(run->arena, state->fields, name));
        for (int i = 0; i < elements.count; i++)
            linear[elements.first + i] = true;
    }
    run->problem.marginal_place = ARENA_NEW(run->arena, int, state->elements.count);
    for (int i = 0; i < state->elements.count; i++)
        if (linear[i])
            run->problem.marginal_place[run->problem.marginals++] = i;
    return STATUS_OK;
}

Status filter_method_require_shape(const Run *run, FilterMethod engine, const char *key) {
    const Model *model = &run->model;
    unsigned kernels = filter_traits[engine].kernels;
    Place place = run_place(run, key);
    if (engine <= FILTER_EXACT || engine == FILTER_COUPLED)
        return STATUS_OK;
    if (!model_hides_state(model))
        return BAD_INPUT(place, "%s is for a hidden state, and %s has no %s; leave %s out",
                         filter_names[engine], model->source.path,
                         model->state.line ? "OBSERVE" : "STATE", key);
    if (engine == FILTER_RAO_BLACKWELL &&
        (run->problem.marginals == 0 || run->problem.marginals > MAX_MARGINALS))
        return BAD_INPUT(run_place(run, run->problem.marginals ? "filter.linear" : key),
                         "marginal needs filter.linear to name from 1 to %d of the state's values: "
                         "those in which the model is linear, given the rest",
                         MAX_MARGINALS);
    int most = kernels & KERNELS_TWISTED  ? MAX_TWISTED
               : kernels & KERNELS_GUIDED ? MAX_GUIDED
               : kernels & KERNELS_NESTED ? MAX_COMPONENTS
                                          : MODEL_MAX_ELEMENTS;
    int most_seen = kernels & KERNELS_GUIDED ? 8 * most : most;
    if (model->state.elements.count > most || model->observation.elements.count > most_seen)
        return BAD_INPUT(place,
                         "%s takes at most %d values in STATE and %d in OBSERVATION, and the model "
                         "has %d and %d; filter.method %s takes more",
                         filter_names[engine], most, most_seen, model->state.elements.count,
                         model->observation.elements.count,
                         kernels & KERNELS_NESTED ? "enkf" : "nested or enkf");
    return STATUS_OK;
}

Status filter_method_require_findings(const InferenceSession *session, FilterMethod engine) {
    static const char usual[] = "The bootstrap filter, which is the default, does not need that";
    static const struct {
        FilterMethod method;
        int finding;
        const char *advice;
    } needs[] = {
        {FILTER_KALMAN, NK_CANNOT_LINEARISE, usual},
        {FILTER_EKF, NK_CANNOT_LINEARISE, usual},
        {FILTER_GUIDED, NK_CANNOT_LINEARISE, usual},
        {FILTER_AUXILIARY, NK_CANNOT_LINEARISE, usual},
        {FILTER_ADAPTED, NK_CANNOT_LINEARISE, usual},
        {FILTER_ADAPTED, NK_CANNOT_ADAPT, "Use auxiliary, which comes as near as it can"},
        {FILTER_TWISTED, NK_CANNOT_DRIVE, usual},
        {FILTER_RAO_BLACKWELL, NK_CANNOT_SCORE_MOVES, usual},
        {FILTER_RAO_BLACKWELL, NK_CANNOT_MARGINALISE, "Name fewer fields there, or use bootstrap"},
        {FILTER_NESTED, NK_CANNOT_SCORE_MOVES, usual},
        {FILTER_DIVIDE_CONQUER, NK_CANNOT_SCORE_MOVES, usual},
        {FILTER_DIVIDE_CONQUER, NK_CANNOT_DRIVE, "Use nested"},
        {FILTER_DIVIDE_CONQUER, NK_CANNOT_DIVIDE, "Use nested"},
        {FILTER_ENKF, NK_CANNOT_BLEND, "The bootstrap filter, which is the default, does not"},
        {FILTER_TRANSPORT, NK_CANNOT_BLEND, "The bootstrap filter, which is the default, does not"},
    };
    TRY(filter_method_is_ensemble(engine)
            ? inference_session_require(session, NK_CANNOT_SIMULATE, NULL)
            : inference_session_require_density(session));
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++)
        TRY(needs[i].method == engine
                ? inference_session_require(session, needs[i].finding, needs[i].advice)
                : STATUS_OK);
    return STATUS_OK;
}

static Status ready(InferenceSession *session, FilterMethod engine) {
    TRY(filter_traits[engine].by_move ? inference_session_split_moves(session) : STATUS_OK);
    NkFilterBatchArgs *common = &session->inference->common;
    bool exact = session->proof.adapted;
    common->guidance = (NkGuidance){engine == FILTER_AUXILIARY || engine == FILTER_ADAPTED,
                                    exact ? 0 : AIMS, exact ? 0 : DEFENCE, NULL};
    common->by_distributions =
        engine == FILTER_ENKF && !(session->capabilities.traits & NK_SEES_ABNORMALLY);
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
            tree_find(run->run_file, arena_print(run->arena, "%s.%s", run->command, *key)) != NULL;
    return asks;
}

/* A resumed run must keep the filter method that its checkpoint was made with. */
static bool resumes_with_particles(const Run *run) {
    bool fitting = strcmp(run->command, "fit") == 0;
    const char *stored = run_loop_stored_setting(
        run, arena_print(run->arena, "%s.%s", run->command, fitting ? "filter" : "method"));
    return stored && strcmp(stored, "kalman") != 0 && strcmp(stored, "rts") != 0;
}

static bool can_afford_kalman(const Run *run) {
    const TimeSeries *record = run->problem.record;
    int fields = run->model.state.elements.count;
    bool particles_may_fit = strcmp(run->command, "fit") == 0 && record->seen_size <= FEW_OBSERVED;
    double history_bytes =
        strcmp(run->command, "filter") == 0
            ? 0
            : (double)record->rows * (double)(nk_kalman_frame(fields) * sizeof(double));
    return fields <= (particles_may_fit ? MAX_FITTED_KALMAN_FIELDS : MAX_KALMAN_FIELDS) &&
           history_bytes <= MAX_KALMAN_HISTORY_BYTES;
}

bool filter_method_defaults_to_kalman(InferenceSession *session) {
    const Proof *proof = inference_session_proof(session);
    return !proof->noiseless && proof->normal_outcomes && !proof->guarded &&
           !asks_for_particles(&session->run) && can_afford_kalman(&session->run) &&
           !resumes_with_particles(&session->run);
}

static FilterMethod automatic_engine(const InferenceSession *session, KalmanUse use,
                                     Status *status) {
    if (!inference_session_hides_noise(session))
        return FILTER_EXACT;
    if (use == KALMAN_NEVER || (use == KALMAN_IF_PROVED && !session->proof.linear))
        return FILTER_BOOTSTRAP;
    Status linear =
        capabilities_require_linear(session->inference, &session->capabilities, &session->proof);
    *status = linear == STATUS_BAD_INPUT ? STATUS_OK : linear;
    return linear == STATUS_OK ? FILTER_KALMAN : FILTER_BOOTSTRAP;
}

Status filter_method_choose(InferenceSession *session, int choice, KalmanUse use,
                            const char *advice) {
    Inference *inference = session->inference;
    Status status = STATUS_OK;
    TRY(filter_method_require_findings(session, (FilterMethod)choice));
    if (choice == FILTER_KALMAN)
        status = inference_session_advise(
            session,
            capabilities_require_linear(inference, &session->capabilities, &session->proof),
            advice);
    inference->method =
        choice == FILTER_EXACT ? automatic_engine(session, use, &status) : (FilterMethod)choice;
    inference->common.linearity = session->proof.linearity;
    inference->common.tests_linearity =
        inference->method == FILTER_KALMAN && !session->proof.linear;
    return choice > FILTER_EXACT ? ready(session, inference->method) : status;
}
