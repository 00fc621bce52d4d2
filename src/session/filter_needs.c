#include "session/filter_needs.h"

#include "session/run_loop.h"
#include "smc/filter/methods.h"

#include <string.h>

/* A particle's work grows as the cube of the first two, and a twist's fit as the sixth power. */
enum { MOST_GUIDED = 32, MOST_MARGINALS = 32, MOST_TWISTED = 16, MOST_COMPONENTS = 1024 };

/* Where a guide is only an approximation: its Gauss-Newton steps, and its defence. */
enum { AIMS = 2 };
static const double DEFENCE = 0.2;

/* The Kalman filter's work grows as the cube of the state's size, and a smoother's memory as the
 * square. Beyond these limits particles cost far less. A fit's small filters cost less sooner, but
 * they collapse if many values are observed at once. */
enum { MAX_KALMAN_FIELDS = 1024, MAX_FITTED_KALMAN_FIELDS = 128, FEW_OBSERVED = 16 };
static const double MAX_KALMAN_HISTORY_BYTES = 2e9;

Status engine_bind_linear(Job *job) {
    const Group *state = &job->model.state;
    const Tree *names = job->settings.filter.linear;
    bool list = names && names->kind == TREE_LIST;
    bool *linear = ARENA_NEW(job->arena, bool, state->elements.count);
    for (const Tree *item = list ? names->first : names; item; item = list ? item->next : NULL) {
        const char *name = tree_is_scalar(item) ? item->text : "...";
        NkRun elements = group_find(state, name);
        if (elements.count == 0)
            return BAD_INPUT(item->place, "'%s' is not a field of the model's STATE; %s", name,
                             names_suggest(job->arena, state->fields, name));
        for (int i = 0; i < elements.count; i++)
            linear[elements.first + i] = true;
    }
    job->problem.marginal_place = ARENA_NEW(job->arena, int, state->elements.count);
    for (int i = 0; i < state->elements.count; i++)
        if (linear[i])
            job->problem.marginal_place[job->problem.marginals++] = i;
    return STATUS_OK;
}

Status engine_require_shape(const Job *job, Engine engine, const char *key) {
    const Model *model = &job->model;
    unsigned kernels = engine_traits[engine].kernels;
    Place place = job_place(job, key);
    if (engine <= ENGINE_EXACT || engine == ENGINE_COUPLED)
        return STATUS_OK;
    if (!model_hides_state(model))
        return BAD_INPUT(place, "%s is for a hidden state, and %s has no %s; leave %s out",
                         filter_names[engine], model->source.path,
                         model->state.line ? "OBSERVE" : "STATE", key);
    if (engine == ENGINE_MARGINAL &&
        (job->problem.marginals == 0 || job->problem.marginals > MOST_MARGINALS))
        return BAD_INPUT(job_place(job, job->problem.marginals ? "filter.linear" : key),
                         "marginal needs filter.linear to name from 1 to %d of the state's values: "
                         "those in which the model is linear, given the rest",
                         MOST_MARGINALS);
    int most = kernels & KERNELS_TWISTED  ? MOST_TWISTED
               : kernels & KERNELS_GUIDED ? MOST_GUIDED
               : kernels & KERNELS_NESTED ? MOST_COMPONENTS
                                          : MODEL_MOST_ELEMENTS;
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

Status engine_require_findings(const Study *study, Engine engine) {
    static const char usual[] = "The bootstrap filter, which is the default, does not need that";
    static const struct {
        Engine engine;
        int finding;
        const char *advice;
    } needs[] = {
        {ENGINE_KALMAN, NK_CANNOT_LINEARISE, usual},
        {ENGINE_EKF, NK_CANNOT_LINEARISE, usual},
        {ENGINE_GUIDED, NK_CANNOT_LINEARISE, usual},
        {ENGINE_AUXILIARY, NK_CANNOT_LINEARISE, usual},
        {ENGINE_ADAPTED, NK_CANNOT_LINEARISE, usual},
        {ENGINE_ADAPTED, NK_CANNOT_ADAPT, "Use auxiliary, which comes as near as it can"},
        {ENGINE_TWISTED, NK_CANNOT_DRIVE, usual},
        {ENGINE_MARGINAL, NK_CANNOT_SCORE_MOVES, usual},
        {ENGINE_MARGINAL, NK_CANNOT_MARGINALISE, "Name fewer fields there, or use bootstrap"},
        {ENGINE_NESTED, NK_CANNOT_SCORE_MOVES, usual},
        {ENGINE_DIVIDED, NK_CANNOT_SCORE_MOVES, usual},
        {ENGINE_DIVIDED, NK_CANNOT_DRIVE, "Use nested"},
        {ENGINE_DIVIDED, NK_CANNOT_DIVIDE, "Use nested"},
        {ENGINE_ENKF, NK_CANNOT_BLEND, "The bootstrap filter, which is the default, does not"},
        {ENGINE_TRANSPORT, NK_CANNOT_BLEND, "The bootstrap filter, which is the default, does not"},
    };
    TRY(engine_is_ensemble(engine) ? study_require(study, NK_CANNOT_SIMULATE, NULL)
                                   : study_require_density(study));
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++)
        TRY(needs[i].engine == engine ? study_require(study, needs[i].finding, needs[i].advice)
                                      : STATUS_OK);
    return STATUS_OK;
}

static Status ready(Study *study, Engine engine) {
    TRY(engine_traits[engine].by_move ? study_split_moves(study) : STATUS_OK);
    NkSwarmArgs *common = &study->inference->common;
    bool exact = study->proof.adapted;
    common->guidance = (NkGuidance){engine == ENGINE_AUXILIARY || engine == ENGINE_ADAPTED,
                                    exact ? 0 : AIMS, exact ? 0 : DEFENCE, NULL};
    common->by_laws = engine == ENGINE_ENKF && !(study->findings.traits & NK_SEES_ABNORMALLY);
    return STATUS_OK;
}

static bool asks_for_particles(const Job *job) {
    static const char *const keys[] = {"particles", "replicates",      "resampling", "lag",
                                       "moves",     "inner_particles", NULL};
    /* The particles of a fit's default method are those of parameters. */
    bool asks = tree_find(job->run, "islands") ||
                (strcmp(job->command, "filter") == 0 && job->settings.filter.keep_sample);
    for (const char *const *key = keys + (strcmp(job->command, "fit") == 0); *key; key++)
        asks |= tree_find(job->run, arena_print(job->arena, "%s.%s", job->command, *key)) != NULL;
    return asks;
}

/* An unfinished run goes on with the filter that it began with. */
static bool resumes_with_particles(const Job *job) {
    bool fitting = strcmp(job->command, "fit") == 0;
    const char *stored = course_stored_setting(
        job, arena_print(job->arena, "%s.%s", job->command, fitting ? "filter" : "method"));
    return stored && strcmp(stored, "kalman") != 0 && strcmp(stored, "rts") != 0;
}

static bool can_afford_kalman(const Job *job) {
    const Record *record = job->problem.record;
    int fields = job->model.state.elements.count;
    bool particles_may_fit = strcmp(job->command, "fit") == 0 && record->seen_size <= FEW_OBSERVED;
    double history_bytes =
        strcmp(job->command, "filter") == 0
            ? 0
            : (double)record->rows * (double)(nk_kalman_frame(fields) * sizeof(double));
    return fields <= (particles_may_fit ? MAX_FITTED_KALMAN_FIELDS : MAX_KALMAN_FIELDS) &&
           history_bytes <= MAX_KALMAN_HISTORY_BYTES;
}

bool engine_defaults_to_kalman(Study *study) {
    const Proof *proof = study_proof(study);
    return !proof->noiseless && proof->normal_outcomes && !proof->guarded &&
           !asks_for_particles(&study->job) && can_afford_kalman(&study->job) &&
           !resumes_with_particles(&study->job);
}

static Engine automatic_engine(const Study *study, KalmanUse use, Status *status) {
    if (!study_hides_noise(study))
        return ENGINE_EXACT;
    if (use == KALMAN_NEVER || (use == KALMAN_IF_PROVED && !study->proof.linear))
        return ENGINE_BOOTSTRAP;
    Status linear = findings_require_linear(study->inference, &study->findings, &study->proof);
    *status = linear == STATUS_BAD_INPUT ? STATUS_OK : linear;
    return linear == STATUS_OK ? ENGINE_KALMAN : ENGINE_BOOTSTRAP;
}

Status engine_choose(Study *study, int choice, KalmanUse use, const char *advice) {
    Inference *inference = study->inference;
    Status status = STATUS_OK;
    TRY(engine_require_findings(study, (Engine)choice));
    if (choice == ENGINE_KALMAN)
        status = study_advise(
            study, findings_require_linear(inference, &study->findings, &study->proof), advice);
    inference->engine =
        choice == ENGINE_EXACT ? automatic_engine(study, use, &status) : (Engine)choice;
    inference->common.linearity = study->proof.linearity;
    inference->common.tests_linearity = inference->engine == ENGINE_KALMAN && !study->proof.linear;
    return choice > ENGINE_EXACT ? ready(study, inference->engine) : status;
}
