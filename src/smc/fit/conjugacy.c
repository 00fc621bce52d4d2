#include "smc/fit/conjugacy.h"

#include "base/lapack.h"
#include "comm/comm.h"
#include "kernel/filter/cpu_only_args.h"
#include "kernel/linalg/small_dense.h"
#include "smc/filter/proof.h"

enum { CORNERS = 4 };

/* The conditional posterior of the linear unknowns, standardised by their priors. */
typedef struct {
    /* [count + 1][count + 1] The Cholesky factor of the precision, and then a row that holds minus
     * the right-hand side after forward substitution. */
    double *cholesky;
    double log_marginal;
    double log_at_mode; /* log p(path, data) plus the unnormalised log prior, at the mode */
} Posterior;

struct Conjugacy {
    const Fit *fit;
    const Problem *problem;
    FilterBatch *filters;
    /* The length of the residuals at one parameter set. The last entry is the rest of the log
     * density. */
    size_t length;
    double *is_linear; /* [unknowns] */
    double *step;      /* [chains][unknowns] of the collapsed Metropolis moves */
    int count;         /* of the linear unknowns, which `linear` lists */
    int linear[PROBLEM_MAX_UNKNOWNS];
    double *proposal;     /* [chains][unknowns] */
    Posterior *posterior; /* [2][local chains] at the current parameters, and at the proposal */
    double *predicted;    /* [local chains] log p(path, data) at the draw, if linearity holds */
};

bool conjugacy_covers(const Conjugacy *conjugacy, int unknown) {
    return conjugacy->is_linear[unknown] > 0;
}

static void list_linear(Conjugacy *conjugacy) {
    conjugacy->count = 0;
    for (int i = 0; i < conjugacy->problem->unknowns; i++)
        if (conjugacy_covers(conjugacy, i))
            conjugacy->linear[conjugacy->count++] = i;
}

static void compute_residuals(const Conjugacy *conjugacy, int count) {
    conjugacy->filters->args.paths = count;
    filter_batch_upload(conjugacy->filters);
    filter_batch_run(conjugacy->filters, KERNEL_path_residuals, 0, 0);
}

static double *residuals(const Conjugacy *conjugacy, int local, int parameter_set) {
    return NK_ROW(NK_ROW(conjugacy->filters->args.workspace, local,
                         conjugacy->filters->args.workspace_length),
                  parameter_set, conjugacy->length);
}

static bool is_affine(const Conjugacy *conjugacy, int local) {
    const double *at[CORNERS];
    size_t last = conjugacy->length - 1;
    bool affine = true;
    for (int corner = 0; corner < CORNERS; corner++) {
        at[corner] = residuals(conjugacy, local, corner);
        affine &= fabs(at[corner][last] - at[0][last]) <= 1e-11 * fabs(at[0][last]);
    }
    for (size_t i = 0; i < last; i++)
        affine &= fabs(at[0][i] - at[1][i] - at[2][i] + at[3][i]) <=
                  1e-7 * (1 + fabs(at[0][i]) + fabs(at[1][i]) + fabs(at[2][i]));
    return affine;
}

/* Tests the unknowns marked in is_linear, by a mixed second difference of the residuals in two
 * random directions, each as wide as the priors. */
static bool are_linear(Conjugacy *conjugacy, const double *unconstrained, NestorStream *stream) {
    const Islands *chains = &conjugacy->filters->islands;
    int size = conjugacy->problem->unknowns;
    double corner[CORNERS][PROBLEM_MAX_UNKNOWNS];
    for (int chain = 0; chain < chains->total; chain++) {
        for (int i = 0; i < size; i++) {
            double sd = conjugacy->is_linear[i] * conjugacy->problem->prior[i].b;
            double first = sd * nestor_random_normal(stream);
            double second = sd * nestor_random_normal(stream);
            for (int k = 0; k < CORNERS; k++)
                corner[k][i] =
                    NK_ROW(unconstrained, chain, size)[i] + (k & 1) * first + (k >> 1) * second;
        }
        for (int k = 0; k < CORNERS; k++)
            filter_batch_set_parameters(conjugacy->filters, chain, k, corner[k]);
    }
    compute_residuals(conjugacy, CORNERS);
    bool linear = true;
    for (int local = 0; local < chains->local_count; local++)
        linear &= is_affine(conjugacy, local);
    return !comm_any(!linear);
}

static bool is_candidate(const Problem *problem, int unknown) {
    return problem->prior[unknown].family == NESTOR_NORMAL &&
           !problem_has_joint_prior(problem, unknown);
}

static Status no_linear_unknown(const Problem *problem) {
    return BAD_INPUT(
        model_location(problem->model, problem->model->params.line),
        "no unknown has a normal prior and enters only the means of normal "
        "distributions, linearly, so there is nothing to update conjugately; use fit.method pgas");
}

Status conjugacy_require_candidate(const Problem *problem) {
    for (int i = 0; i < problem->unknowns; i++)
        if (is_candidate(problem, i))
            return STATUS_OK;
    return no_linear_unknown(problem);
}

bool conjugacy_suits_gp(Arena *arena, const Problem *problem) {
    const FieldGroup *params = &problem->model->params;
    Prover *prover = NULL;
    for (int field = 0; field < params->fields.count; field++) {
        double linear[PROBLEM_MAX_UNKNOWNS];
        int count = 0;
        for (int i = 0; problem->model->function[field] && i < problem->unknowns; i++) {
            int element = problem->unknown_index[i];
            bool in_field = element >= params->offset[field] &&
                            element < params->offset[field + 1] && is_candidate(problem, i);
            linear[i] = in_field;
            count += in_field;
        }
        prover = count > 0 && !prover ? prover_create(arena, problem) : prover;
        if (count > 0 && !prover_refutes_conjugacy(prover, linear))
            return true;
    }
    return false;
}

static int field_size(const Problem *problem, int unknown) {
    const int *offset = problem->model->params.offset;
    while (offset[1] <= problem->unknown_index[unknown])
        offset++;
    return offset[1] - offset[0];
}

/* Of two unknowns that multiply each other only one can be linear, so the elements of the longest
 * arrays are tried first. */
Status conjugacy_find(Conjugacy *conjugacy, const double *unconstrained) {
    const Problem *problem = conjugacy->problem;
    const Inference *inference = conjugacy->fit->inference;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    Prover *prover = prover_create(conjugacy->fit->arena, problem);
    for (int length = problem->model->params.elements.count; length > 0; length--) {
        for (int i = 0; i < problem->unknowns; i++) {
            if (field_size(problem, i) != length || !is_candidate(problem, i))
                continue;
            conjugacy->is_linear[i] = 1;
            conjugacy->is_linear[i] = are_linear(conjugacy, unconstrained, &stream) &&
                                      !prover_refutes_conjugacy(prover, conjugacy->is_linear);
        }
    }
    for (int i = 0; i < conjugacy->fit->chains * problem->unknowns; i++)
        conjugacy->step[i] = 0.2 * inference->typical_scale[i % problem->unknowns];
    list_linear(conjugacy);
    return conjugacy->count > 0 ? STATUS_OK : no_linear_unknown(problem);
}

typedef struct {
    const Conjugacy *conjugacy;
    Posterior *posterior;
} FactorTask;

static void factor_chain(void *context, int worker, int local) {
    const Conjugacy *conjugacy = ((const FactorTask *)context)->conjugacy;
    Posterior *posterior = ((const FactorTask *)context)->posterior + local;
    int count = conjugacy->count;
    double *base = residuals(conjugacy, local, count);
    double *cholesky = posterior->cholesky;
    double log_constant = base[conjugacy->length - 1];
    (void)worker;
    for (int j = 0; j < count; j++)
        add_doubles(residuals(conjugacy, local, j), -1, base, conjugacy->length);
    base[conjugacy->length - 1] = 0;
    multiply_by_transpose(residuals(conjugacy, local, 0), count + 1, residuals(conjugacy, local, 0),
                          count + 1, (int)conjugacy->length, cholesky);
    for (int j = 0; j <= count; j++)
        cholesky[j * (count + 1) + j] += 1;
    bool positive_definite = upper_cholesky(count + 1, cholesky);
    for (int i = 0; i <= count; i++)
        for (int j = 0; j < i; j++)
            cholesky[i * (count + 1) + j] = cholesky[j * (count + 1) + i];
    double residual_norm = NK_ROW(cholesky, count, count + 1)[count];
    posterior->log_at_mode =
        positive_definite ? log_constant - 0.5 * (residual_norm * residual_norm - 1) : NAN;
    posterior->log_marginal = posterior->log_at_mode;
    for (int j = 0; j < count; j++)
        posterior->log_marginal -= log(cholesky[j * (count + 1) + j]);
}

/* Sets posterior[local chains]. The last parameter set has every linear unknown at its prior mean,
 * and set j has unknown j one prior sd higher. */
static void find_posteriors(const Conjugacy *conjugacy, const double *unconstrained,
                            Posterior *posterior) {
    const Islands *chains = &conjugacy->filters->islands;
    const NestorDistribution *prior = conjugacy->problem->prior;
    const Backend *backend = conjugacy->fit->inference->backend;
    size_t size = (size_t)conjugacy->problem->unknowns;
    double point[PROBLEM_MAX_UNKNOWNS];
    for (int chain = chains->first; chain < chains->first + chains->local_count; chain++) {
        copy_doubles(point, NK_ROW(unconstrained, chain, size), size);
        for (int k = 0; k <= conjugacy->count; k++) {
            for (int j = 0; j < conjugacy->count; j++)
                point[conjugacy->linear[j]] =
                    prior[conjugacy->linear[j]].a + (j == k) * prior[conjugacy->linear[j]].b;
            filter_batch_set_parameters(conjugacy->filters, chain, k, point);
        }
    }
    compute_residuals(conjugacy, conjugacy->count + 1);
    backend->run(backend, chains->local_count, factor_chain, &(FactorTask){conjugacy, posterior});
}

/* Draws the linear unknowns. Returns the log p(path, data) that linearity predicts there. */
static double draw_linear(const Conjugacy *conjugacy, const Posterior *posterior,
                          NestorStream *stream, double *unconstrained) {
    int count = conjugacy->count;
    double standardised[PROBLEM_MAX_UNKNOWNS];
    double predicted = posterior->log_at_mode;
    for (int j = 0; j < count; j++) {
        double noise = nestor_random_normal(stream);
        standardised[j] = noise - NK_ROW(posterior->cholesky, count, count + 1)[j];
        predicted -= 0.5 * noise * noise;
    }
    nk_back_substitute(posterior->cholesky, count + 1, standardised, count);
    for (int j = 0; j < count; j++) {
        NestorDistribution prior = conjugacy->problem->prior[conjugacy->linear[j]];
        unconstrained[conjugacy->linear[j]] = prior.a + prior.b * standardised[j];
        predicted += 0.5 * standardised[j] * standardised[j];
    }
    return predicted;
}

/* Checks each draw against its prediction, since conjugacy_find tested only the first paths. */
static Status verify_linearity(const Conjugacy *conjugacy) {
    bool linear = true;
    compute_residuals(conjugacy, 1);
    for (int local = 0; local < conjugacy->filters->islands.local_count; local++) {
        const double *residual = residuals(conjugacy, local, 0);
        int last = (int)conjugacy->length - 1;
        linear &= fabs(residual[last] - 0.5 * nk_dot(residual, residual, last) -
                       conjugacy->predicted[local]) < 0.1;
    }
    if (!comm_any(!linear))
        return STATUS_OK;
    const Model *model = conjugacy->problem->model;
    return BAD_INPUT(model_location(model, model->params.line),
                     "the unknowns with normal priors entered the model linearly at first, but at "
                     "a later draw they did not, or their priors are too wide to tell; use "
                     "fit.method pgas, or narrow the priors");
}

/* The unknowns that are not linear are moved in rotation. Returns -1 if there are none. */
static int nonlinear_unknown_for(const Conjugacy *conjugacy, int iteration) {
    int others = conjugacy->problem->unknowns - conjugacy->count;
    for (int i = 0, skipped = 0; others > 0; i++)
        if (!conjugacy_covers(conjugacy, i) && skipped++ == iteration % others)
            return i;
    return -1;
}

Status conjugacy_draw(Conjugacy *conjugacy, int iteration, double *unconstrained) {
    const Inference *inference = conjugacy->fit->inference;
    const Problem *problem = conjugacy->problem;
    const Islands *chains = &conjugacy->filters->islands;
    size_t size = (size_t)problem->unknowns;
    uint32_t round = inference_next_round(inference);
    list_linear(conjugacy);
    int moved = nonlinear_unknown_for(conjugacy, iteration);
    NestorStream shared = inference_stream(inference, round, -1);
    copy_doubles(conjugacy->proposal, unconstrained, (size_t)chains->total * size);
    for (int chain = 0; moved >= 0 && chain < chains->total; chain++)
        NK_CELL(conjugacy->proposal, chain, size, moved) +=
            NK_ROW(conjugacy->step, chain, size)[moved] * nestor_random_normal(&shared);
    find_posteriors(conjugacy, unconstrained, conjugacy->posterior);
    if (moved >= 0)
        find_posteriors(conjugacy, conjugacy->proposal, conjugacy->posterior + chains->local_count);
    for (int local = 0; local < chains->local_count; local++) {
        NestorStream stream = inference_stream(inference, round, chains->first + local);
        double *current = NK_ROW(unconstrained, chains->first + local, size);
        const double *proposal = NK_ROW(conjugacy->proposal, chains->first + local, size);
        const Posterior *at_current = &conjugacy->posterior[local];
        const Posterior *at_proposal = at_current + chains->local_count;
        bool accepted = moved >= 0 && log(nestor_random_uniform(&stream)) <
                                          at_proposal->log_marginal - at_current->log_marginal +
                                              transform_log_prior(problem, proposal) -
                                              transform_log_prior(problem, current);
        if (accepted)
            current[moved] = proposal[moved];
        if (moved >= 0 && iteration < conjugacy->fit->plan.warmup)
            conjugacy->step[(size_t)(chains->first + local) * size + (size_t)moved] *=
                exp((accepted - 0.44) / sqrt(1 + iteration / 50.0));
        conjugacy->predicted[local] =
            draw_linear(conjugacy, accepted ? at_proposal : at_current, &stream, current);
        filter_batch_set_parameters(conjugacy->filters, chains->first + local, 0, current);
    }
    islands_allgather(chains, unconstrained, size * sizeof(double));
    islands_allgather(chains, conjugacy->step, size * sizeof(double));
    return verify_linearity(conjugacy);
}

Conjugacy *conjugacy_create(Memory *memory, Fit *fit, const FilterBatch *paths) {
    const Problem *problem = fit->inference->problem;
    size_t size = (size_t)problem->unknowns;
    size_t length =
        nk_residuals_length(fit->inference->series->length, problem_output_columns(problem));
    int parameter_sets = (int)fmax(problem->unknowns + 1, CORNERS);
    int local_chains = paths->islands.local_count;
    Conjugacy *conjugacy = ARENA_NEW(memory->arena, Conjugacy, 1);
    *conjugacy =
        (Conjugacy){fit,
                    problem,
                    filter_batch_create(
                        memory, fit->inference,
                        (FilterBatchShape){.count = fit->chains,
                                           .size = NK_VECTOR,
                                           .parameter_sets = parameter_sets,
                                           .workspace_length = (size_t)parameter_sets * length}),
                    length,
                    .proposal = HOST_ARRAY(memory, double, fit->chains, size),
                    .posterior = ARENA_NEW(memory->arena, Posterior, 2 * local_chains),
                    .predicted = HOST_ARRAY(memory, double, 1, local_chains)};
    conjugacy->is_linear = resumable_array(&fit->resumable, memory, "is_linear", size);
    conjugacy->step =
        resumable_array(&fit->resumable, memory, "collapsed_step", (size_t)fit->chains * size);
    conjugacy->filters->args.path = paths->args.path;
    for (int i = 0; i < 2 * local_chains; i++)
        conjugacy->posterior[i].cholesky = HOST_ARRAY(memory, double, size + 1, size + 1);
    return conjugacy;
}
