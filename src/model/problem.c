#include "model/problem.h"

#include "kernel/model/unconstrained.h"

#include <inttypes.h>

int problem_hidden_size(const Problem *problem) {
    return model_has_hidden_state(problem->model) ? problem->model->state.elements.count : 0;
}

Names problem_unknown_names(Arena *arena, const Problem *problem) {
    const char **names = ARENA_NEW(arena, const char *, problem->unknowns);
    for (int i = 0; i < problem->unknowns; i++)
        names[i] = problem->model->params.elements.name[problem->unknown_index[i]];
    return (Names){problem->unknowns, names};
}

Names problem_hidden_names(Arena *arena, const Problem *problem) {
    Names state = {problem_hidden_size(problem), problem->model->state.elements.name};
    return names_concatenate(arena, state, problem_unknown_names(arena, problem));
}

int problem_estimands(const Problem *problem) {
    return problem->unknowns + problem->model->derived.elements.count;
}

Names problem_estimand_names(Arena *arena, const Problem *problem) {
    return names_concatenate(arena, problem_unknown_names(arena, problem),
                             problem->model->derived.elements);
}

int problem_output_columns(const Problem *problem) {
    return problem->model->state.elements.count + problem->model->observation.elements.count;
}

bool problem_has_joint_prior(const Problem *problem, int unknown) {
    bool found = array_priors_find(&problem->array_priors, unknown) >= 0;
    for (int i = 0; i < problem->joint.count; i++)
        found |= problem->joint.member[i] == unknown;
    return found;
}

NestorDistribution problem_support(const Problem *problem, int unknown) {
    for (int i = 0; i < problem->joint.count; i++)
        if (problem->joint.member[i] == unknown)
            return problem->joint.support[i];
    int array = array_priors_find(&problem->array_priors, unknown);
    if (array >= 0 && problem->array_priors.prior[array].family == NK_CATEGORICAL_PRIOR)
        return nestor_distribution_binomial(problem->array_priors.prior[array].length - 1, 0.5);
    return problem->prior[unknown];
}

bool problem_has_dirichlet_prior(const Problem *problem, int unknown) {
    int array = array_priors_find(&problem->array_priors, unknown);
    return array >= 0 && problem->array_priors.prior[array].family == NK_DIRICHLET_PRIOR;
}

bool problem_is_count(const Problem *problem, int unknown) {
    return nk_is_count(problem_support(problem, unknown));
}

bool problem_has_nuisance(const Problem *problem) {
    bool found = false;
    for (int i = 0; i < problem->unknowns; i++)
        found |= !problem->is_target[i];
    return found;
}

bool problem_admits_density(const Problem *problem) {
    return (problem->substeps == 1 && !problem->cuts_steps) ||
           problem->model->block_line[NK_OBSERVE];
}

size_t problem_inner_set_length(const Problem *problem, InnerSetSize size) {
    return nk_inner_set_length(size.replicas * problem_hidden_size(problem), problem->unknowns,
                               size.particles);
}

InnerSetView problem_view_inner_set(const Problem *problem, InnerSetSize size, const double *set) {
    InnerSetView view = {.state = set};
    view.unconstrained = NK_ROW(set, size.replicas * problem_hidden_size(problem), size.particles);
    view.value = NK_ROW(view.unconstrained, problem->unknowns, size.particles);
    view.weight = set + problem_inner_set_length(problem, size) - size.particles;
    return view;
}

static const char *kernel_group_defines(Arena *arena, unsigned kernels) {
    const char *flags = "";
    const char *wanted = "";
#define ADD_GROUP(group)                                                                           \
    flags = arena_printf(arena, "%s#define NK_WITH_" #group " %d\n", flags,                        \
                         (kernels & KERNELS_##group) != 0);                                        \
    wanted = arena_printf(arena, kernels & KERNELS_##group ? "%s NK_" #group "_KERNELS(X)" : "%s", \
                          wanted);
    PROBLEM_KERNEL_GROUPS(ADD_GROUP)
    return arena_printf(arena, "%s#define NK_WANTED_KERNELS(X)%s\n", flags, wanted);
}

/* The first observation element that may control a loop or an index in OBSERVE before it is set,
 * when it is still NaN; or -1. */
static int first_control_field(const Model *model) {
    for (int i = 0; model->observe_is_watched && i < model->observation.elements.count; i++)
        if (model->field_flow[i].controls)
            return i;
    return -1;
}

static void add_family(Families *families, NestorDistribution distribution) {
    uint64_t base = UINT64_C(1) << nestor_base(distribution).family;
    families->used |= base | UINT64_C(1) << distribution.family;
    families->limited |= nestor_has_limits(distribution) ? base : 0;
}

static const char *family_defines(Arena *arena, const Problem *problem) {
    Families families = problem->model->families;
    for (int i = 0; i < problem->unknowns; i++)
        add_family(&families, problem->prior[i]);
    for (int i = 0; i < problem->joint.count; i++)
        add_family(&families, problem->joint.support[i]);
    return arena_printf(arena,
                        "#define NESTOR_USED_FAMILIES %#" PRIx64
                        "\n#define NESTOR_LIMITED_FAMILIES %#" PRIx64 "\n",
                        families.used, families.limited);
}

const char *problem_shape_header(Arena *arena, const Problem *problem) {
    const Model *model = problem->model;
    const char *unknown_list = problem->unknowns > 0 ? "" : "0";
    const char *families = "";
    bool listed[NESTOR_TRUNCATED + 1] = {false};
    for (int i = 0; i < problem->unknowns; i++) {
        NestorFamily family = problem->prior[i].family;
        unknown_list = arena_printf(arena, "%s%d, ", unknown_list, problem->unknown_index[i]);
        if (!listed[family])
            families = arena_printf(arena, "%s X(%d)", families, family);
        listed[family] = true;
    }
    const char *linear_list = problem->linear_size > 0 ? "" : "0";
    for (int i = 0; i < problem->linear_size; i++)
        linear_list = arena_printf(arena, "%s%d, ", linear_list, problem->linear_index[i]);
    const char *defines =
        arena_printf(arena, "#define NK_LINEAR_SIZE %d\n#define NK_LINEAR_INDICES %s\n",
                     problem->linear_size, linear_list);
    defines = arena_printf(arena, "%s%s", defines, family_defines(arena, problem));
    /* A model's loops over more than 32 elements do not unroll, so a second attempt to vectorise
     * (see model/kernels.c) would be wasted. */
    if (model->state.elements.count > 32 || model->observation.elements.count > 32)
        defines = arena_printf(arena, "%s#define NK_TOO_WIDE\n", defines);
    defines =
        arena_printf(arena, "%s#define NK_FACTOR_LINE %d\n#define NK_TIED_TIMES %d\n", defines,
                     model->factor_line, problem->series && problem->series->tied_times > 0);
    defines = arena_printf(arena, "%s#define NK_CONTROL_FIELD (%d)\n#define NK_ARRAY_PRIORS %d\n",
                           defines, first_control_field(model), problem->array_priors.count > 0);
    defines = arena_printf(arena, "%s#define NK_DERIVED_SIZE %d\n#define NK_DERIVED_TARGETS %d\n",
                           defines, model->derived.elements.count, problem->derived_targets);
    for (NkBlock block = 0; block < NK_BLOCK_COUNT; block++)
        defines = arena_printf(arena, "%s#define NK_HAS_%s %d\n", defines, model_block_name(block),
                               model->block_line[block] != 0);
    return arena_printf(arena,
                        "#define NK_PARAMS_SIZE %d\n#define NK_STATE_SIZE %d\n"
                        "#define NK_ACTION_SIZE %d\n#define NK_OBSERVATION_SIZE %d\n"
                        "#define NK_INPUT_SIZE %d\n#define NK_JOINT %d\n"
                        "#define NK_UNKNOWNS %d\n#define NK_UNKNOWN_INDICES %s\n"
                        "#define NK_PRIOR_FAMILIES(X)%s\n#define NK_VARIABLE_INTERVAL %d\n%s%s",
                        model->params.elements.count, model->state.elements.count,
                        model->action.elements.count, model->observation.elements.count,
                        model->input.elements.count, problem->joint.count > 0, problem->unknowns,
                        unknown_list, families, problem->variable_interval, defines,
                        kernel_group_defines(arena, problem->kernels));
}

const double *problem_non_counter_mask(Arena *arena, const Model *model) {
    const FieldGroup *state = &model->state;
    double *mask = ARENA_NEW(arena, double, state->elements.count);
    for (int field = 0; field < state->fields.count; field++)
        for (int i = state->offset[field]; i < state->offset[field + 1]; i++)
            mask[i] = names_find(model->counters.fields, state->fields.name[field]) < 0;
    return mask;
}

NkPaths problem_create_paths(Memory *memory, NkPaths sizes, bool variable_interval, int rows) {
    size_t steps = (size_t)sizes.horizon * (size_t)rows;
    sizes.observation = DEVICE_ARRAY(memory, double, steps + (size_t)rows, sizes.observation_size);
    sizes.action = DEVICE_ARRAY(memory, double, steps, sizes.action_size);
    sizes.elapsed =
        variable_interval ? DEVICE_ARRAY(memory, double, steps + (size_t)rows, 1) : NULL;
    return sizes;
}

void problem_reset_paths(const Backend *backend, const NkPaths *paths, int rows) {
    if (paths->ended_at)
        backend->zero(backend, paths->ended_at, (size_t)rows * sizeof(int));
}

static NkJointPrior upload_joint(Memory *memory, NkJointPrior joint) {
    size_t count = (size_t)joint.count;
    size_t components = (size_t)joint.mixture.count;
    NkNormalMixture mixture = {
        joint.mixture.count,
        memory_upload(memory, joint.mixture.component, components, sizeof(NkMixtureComponent)),
        memory_upload(memory, joint.mixture.factor, components * count * count, sizeof(double)),
        memory_upload(memory, joint.mixture.offset, components * count, sizeof(double))};
    return (NkJointPrior){joint.count,
                          memory_upload(memory, joint.member, count, sizeof(int)),
                          memory_upload(memory, joint.support, count, sizeof(NestorDistribution)),
                          memory_upload(memory, joint.cholesky, count * count, sizeof(double)),
                          memory_upload(memory, joint.marginal, count, sizeof(NkSpline)),
                          mixture};
}

static NkArrayPriors upload_array_priors(Memory *memory, NkArrayPriors priors) {
    priors.prior = memory_upload(memory, priors.prior, (size_t)priors.count, sizeof *priors.prior);
    priors.table = memory_upload(memory, priors.table, (size_t)priors.table_length, sizeof(double));
    return priors;
}

static NkCovariates upload_covariates(Memory *memory, NkCovariates covariates, int width) {
    size_t count = (size_t)covariates.count;
    covariates.time = memory_upload(memory, covariates.time, count, sizeof(double));
    covariates.value =
        memory_upload(memory, covariates.value, count * (size_t)width, sizeof(double));
    return covariates;
}

/* A long step could pass over a pulse. So unless the user has set a step, a RATE that reads t, or
 * in which the audit has found a pulse, takes at least MIN_STEPS in the longest series or
 * episode. */
static NkIntegration integration_of(const Problem *problem) {
    enum { MIN_STEPS = 200 };
    const TimeSeries *series = problem->series;
    double duration = series ? 0 : problem->interval * problem->horizon;
    for (int i = 0, first = 0; series && i < series->length; i++) {
        first = series->point[i].substeps == 0 ? i : first;
        duration = fmax(duration, series->point[i].time - series->point[first].time);
    }
    double short_step = !problem->step_is_given && duration > 0 ? duration / MIN_STEPS : INFINITY;
    bool has_pulses = problem->model->rate_uses_time || problem->rate_has_pulses;
    return (NkIntegration){problem->tolerance, has_pulses ? short_step : INFINITY, short_step,
                           problem->failed_integrations};
}

NkModelArgs problem_kernel_args(const Problem *problem, Memory *memory, int rows) {
    const Model *model = problem->model;
    NkPaths sizes = {.horizon = problem->horizon,
                     .observation_size = model_observed(model)->elements.count,
                     .action_size = model->action.elements.count,
                     .interval_action = problem->interval_action};
    sizes.ended_at = model->block_line[NK_DONE] ? DEVICE_ARRAY(memory, int, 1, rows) : NULL;
    return (NkModelArgs){
        .problem = {.parameters =
                        memory_upload(memory, problem->parameters,
                                      (size_t)model->params.elements.count, sizeof(double)),
                    .prior = memory_upload(memory, problem->prior, (size_t)problem->unknowns,
                                           sizeof(NestorDistribution)),
                    .derived_target =
                        memory_upload(memory, problem->derived_target,
                                      (size_t)problem->derived_targets, sizeof(NkDerivedTarget)),
                    .is_target = memory_upload(memory, problem->is_target,
                                               (size_t)problem->unknowns, sizeof(int)),
                    .carry_over =
                        memory_upload(memory, problem_non_counter_mask(memory->arena, model),
                                      (size_t)model->state.elements.count, sizeof(double)),
                    .joint = upload_joint(memory, problem->joint),
                    .array_priors = upload_array_priors(memory, problem->array_priors),
                    .covariates =
                        upload_covariates(memory, problem->covariates, model->input.elements.count),
                    .integration = integration_of(problem),
                    .start = problem->start,
                    .interval = problem->interval,
                    .discount = problem->discount,
                    .substeps = problem->substeps,
                    .max_step = problem->max_step,
                    .cuts_steps = problem->cuts_steps,
                    .observe_start = problem->observe_start},
        .paths = problem_create_paths(memory, sizes, problem->variable_interval, rows),
        .fault = DEVICE_ARRAY(memory, NkFault, 1, 1)};
}

static NkScratch allocate_scratch(const Problem *problem, Memory *memory, InnerSetSize size,
                                  int teams) {
    int particles = size.particles;
    size_t replicated = size.replicas > 1 ? (size_t)size.replicas * (size_t)particles : 0;
    size_t lanes = (size_t)particles;
    size_t unknowns = (size_t)problem->unknowns;
    size_t observation_size = (size_t)model_observed(problem->model)->elements.count;
    return (NkScratch){
        .teams = teams,
        .particles = particles,
        .log_increment = DEVICE_SCRATCH(memory, double, teams, lanes),
        .new_weight = DEVICE_SCRATCH(memory, double, teams, lanes),
        .proposed_unconstrained = DEVICE_SCRATCH(memory, double, teams, lanes *unknowns),
        .proposed_value = DEVICE_SCRATCH(memory, double, teams, lanes *unknowns),
        .proposed_log_posterior = DEVICE_SCRATCH(memory, double, teams, lanes),
        .proposed_log_increment = DEVICE_SCRATCH(memory, double, teams, lanes),
        .log_ratio = DEVICE_SCRATCH(memory, double, teams, lanes),
        .random = DEVICE_SCRATCH(memory, double, teams, lanes *(unknowns + 4)),
        .ancestor = DEVICE_SCRATCH(memory, int, teams, lanes + 1),
        .residual = DEVICE_SCRATCH(memory, double, teams, lanes *observation_size),
        .gram = DEVICE_SCRATCH(memory, double, teams, observation_size *observation_size),
        .ellipsoids = DEVICE_SCRATCH(memory, double, teams,
                                     nk_ellipsoid_length(problem->unknowns) * NK_ELLIPSOIDS),
        .replicas = size.replicas,
        .replica_weight = DEVICE_SCRATCH(memory, double, teams, replicated),
        .replica_state = DEVICE_SCRATCH(memory, double, teams,
                                        replicated *(size_t)problem_hidden_size(problem))};
}

NkScratch problem_scratch(const Problem *problem, Memory *memory, InnerSetSize size, int max_rows) {
    Memory one_team = {.counting = true};
    allocate_scratch(problem, &one_team, size, 1);
    double teams = fmin(memory->backend->scratch_bytes / one_team.device_bytes, max_rows);
    return allocate_scratch(problem, memory, size, teams > 1 ? (int)teams : 1);
}
