/* The public functions for a likelihood that is compiled once and evaluated many times. */
#include "smc/filter/likelihood.h"

#include "base/sorting.h"
#include "config/yaml.h"
#include "session/call.h"
#include "session/inference_plans.h"
#include "session/run_reader.h"
#include "session/step_check.h"

struct NestorLikelihood {
    Call call;
    const char *const *names; /* valid only while it opens */
    InferenceSession session;
    NestorLikelihoodInfo info;
    Likelihood *single; /* kept for one point at a time, which then allocates nothing */
};

/* The model is audited, and its time step checked, at one point. An unknown with no value takes the
 * median of its prior there. */
static void fill_in_medians(Arena *arena, const Problem *problem) {
    enum { DRAWS = 255 };
    double *draws = ARENA_NEW(arena, double, (size_t)problem->unknowns *DRAWS);
    NestorStream stream = nestor_stream(0, 0, (NestorRandomBlock){0});
    for (int draw = 0; draw < DRAWS; draw++) {
        double unconstrained[PROBLEM_MAX_UNKNOWNS];
        transform_draw_prior(problem, &stream, unconstrained);
        double value[PROBLEM_MAX_UNKNOWNS];
        transform_values(problem, unconstrained, value);
        for (int i = 0; i < problem->unknowns; i++)
            NK_ROW(draws, i, DRAWS)[draw] = value[i];
    }
    for (int i = 0; i < problem->unknowns; i++) {
        double *value = &problem->parameters[problem->unknown_index[i]];
        sort_doubles(NK_ROW(draws, i, DRAWS), DRAWS);
        *value = isnan(*value) ? NK_ROW(draws, i, DRAWS)[DRAWS / 2] : *value;
    }
}

/* Makes the named elements the unknowns. `given` holds the run file's values. */
static Status choose_unknowns(Run *run, Names names, const double *given) {
    const FieldGroup *params = &run->model.params;
    Problem *problem = &run->problem;
    bool *varies = ARENA_NEW(run->arena, bool, params->elements.count);
    for (int i = 0; i < names.count; i++) {
        NkRange range = field_group_find(params, names.name[i]);
        if (range.count == 0)
            return BAD_INPUT(NOWHERE, "the model's PARAMS has no field '%s'; %s", names.name[i],
                             names_suggest(run->arena, params->fields, names.name[i]));
        for (int j = 0; j < range.count; j++)
            varies[range.first + j] = true;
    }
    problem->unknowns = 0;
    for (int i = 0; i < params->elements.count; i++) {
        if (!varies[i] && isnan(given[i]))
            return BAD_INPUT(run_location(run, "parameters"),
                             "'%s' has no value; give it one, or let it vary too",
                             params->elements.name[i]);
        if (varies[i] && problem->unknowns == PROBLEM_MAX_UNKNOWNS)
            return BAD_INPUT(NOWHERE, "at most %d parameter values may vary", PROBLEM_MAX_UNKNOWNS);
        if (varies[i])
            problem->unknown_index[problem->unknowns++] = i;
    }
    return STATUS_OK;
}

static const char *digest_of(const Run *run) {
    const char *parts[] = {run_files_digest(run), yaml_text(run->arena, run_full_settings(run)),
                           NULL};
    return arena_printf(run->arena, "%s", digest_strings(run->model.digest, parts).hex);
}

static Status bind_parameters(NestorLikelihood *likelihood) {
    Run *run = &likelihood->session.run;
    const Problem *problem = &run->problem;
    size_t bytes = (size_t)run->model.params.elements.count * sizeof(double);
    const double *given = (const double *)arena_copy(run->arena, problem->parameters, bytes);
    Names names = names_until_null(likelihood->names);
    const char *digest = digest_of(run);
    fill_in_medians(run->arena, problem);
    TRY(names.count > 0 ? choose_unknowns(run, names, given) : STATUS_OK);
    TRY(plan_vary_parameters(&likelihood->session));
    double *value = ARENA_NEW(run->arena, double, problem->unknowns);
    for (int i = 0; i < problem->unknowns; i++)
        value[i] = given[problem->unknown_index[i]];
    likelihood->info =
        (NestorLikelihoodInfo){problem->unknowns, problem_unknown_names(run->arena, problem).name,
                               .value = value, .digest = digest};
    /* A caller that opens it again, to let more parameters vary, must not get the same noise. */
    run->settings.seed += (uint32_t)problem->unknowns * 0x9E3779B9U;
    return STATUS_OK;
}

static void *create_single(Memory *memory, Inference *inference, const void *particles) {
    Likelihood *single = ARENA_NEW(memory->arena, Likelihood, 1);
    *single = likelihood_create(memory, inference, 1, *(const int *)particles);
    return single;
}

static Status open_likelihood(void *argument) {
    NestorLikelihood *likelihood = argument;
    InferenceSession *session = &likelihood->session;
    Run *run = &session->run;
    TRY(run_read(&likelihood->call.arena, &likelihood->call.options, run));
    if (settings_given(&run->settings, "filter.resampling"))
        run->settings.islands.resampling = run->settings.filter.resampling;
    TRY(inference_session_bind(session, "filter", PREFER_BOTH, 0));
    TRY(bind_parameters(likelihood));
    FilterRunPlan plan;
    TRY(plan_bound_filter(session, KERNELS_PER_PARTICLE, &plan));
    Inference *inference = session->inference;
    if (names_find(names_until_null(fit_filter_names), run->settings.filter.method) < 0)
        return BAD_INPUT(run_location(run, "filter.method"),
                         "%s serves only `filter`; use a method that fit.filter allows",
                         inference->method->name);
    inference->base_args.strict = false;
    TRY(step_check_filter_run(session, plan));
    likelihood->info.method = inference->method->name;
    likelihood->info.particles = inference_is_noisy(inference) ? plan.islands * plan.size : 0;
    session->planned = (PlannedMethod){create_single, .plan = &likelihood->info.particles};
    return inference_session_create(session, (void **)&likelihood->single);
}

NestorStatus nestor_likelihood_open(Nestor *nestor, const NestorOptions *options,
                                    const char *const *names, NestorLikelihood **opened) {
    NestorLikelihood likelihood = {call_of(nestor, options), .names = names};
    NestorStatus status = NESTOR_OK;
    *opened = call_open_handle(&likelihood.call, sizeof likelihood, "likelihood", open_likelihood,
                               &status);
    return status;
}

void nestor_likelihood_close(NestorLikelihood *likelihood) {
    call_close_handle(likelihood);
}

const NestorLikelihoodInfo *nestor_likelihood_info(const NestorLikelihood *likelihood) {
    return &likelihood->info;
}

typedef struct {
    const NestorLikelihood *likelihood;
    int count;
    const double *values;
    double *log_likelihood;
} Evaluation;

static Status evaluate(void *argument) {
    const Evaluation *call = argument;
    const NestorLikelihood *likelihood = call->likelihood;
    const NestorLikelihoodInfo *info = &likelihood->info;
    Inference *inference = likelihood->session.inference;
    context_current()->model_path = likelihood->session.run.model.source.path;
    if (call->count < 0)
        return BAD_INPUT(NOWHERE, "the number of points is %d", call->count);
    for (int point = 0; point < call->count; point++)
        for (int i = 0; i < info->size; i++)
            if (isnan(NK_ROW(call->values, point, info->size)[i]))
                return BAD_INPUT(NOWHERE, "'%s' needs a value, and has none or NaN", info->name[i]);
    if (call->count != 1)
        return likelihood_replicates(
            inference, (LikelihoodRequest){call->values, call->count, info->particles, 1, 0},
            call->log_likelihood);
    likelihood_set_parameters(likelihood->single, call->values);
    TRY(likelihood_run(likelihood->single, 0, inference->series->length));
    *call->log_likelihood = *likelihood->single->log_likelihood;
    return STATUS_OK;
}

NestorStatus nestor_likelihood_evaluate(NestorLikelihood *likelihood, int count,
                                        const double *values,
                                        // NOLINTNEXTLINE(readability-non-const-parameter): written
                                        double *log_likelihood) {
    return call_engine(likelihood->call.nestor, "likelihood", evaluate,
                       &(Evaluation){likelihood, count, values, log_likelihood});
}
