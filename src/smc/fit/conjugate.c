#include "smc/fit/conjugate.h"

#include "base/lapack.h"
#include "comm/comm.h"
#include "kernel/filter/cpu_only_args.h"
#include "kernel/linalg/algebra.h"
#include "smc/filter/proof.h"

enum { CORNERS = 4 };

/* The conditional posterior of the linear unknowns, standardised by their priors. */
typedef struct {
    /* [count + 1][count + 1] The Cholesky factor of the precision, and then a row that holds minus
     * the right-hand side after forward substitution. */
    double *root;
    double log_marginal;
    double log_peak; /* log p(path, data) plus the unnormalised log prior, at the mode */
} Posterior;

struct Conjugacy {
    const Fit *fit;
    const Problem *problem;
    FilterBatch *probes;
    /* The length of the residuals at one parameter set. The last entry is the rest of the log
     * density. */
    size_t length;
    double *is_linear; /* [unknowns] */
    double *step;      /* [chains][unknowns] of the collapsed Metropolis moves */
    int count;         /* of the linear unknowns, which `linear` lists */
    int linear[PROBLEM_MAX_UNKNOWNS];
    double *trial;        /* [chains][unknowns] */
    Posterior *posterior; /* [2][local chains] at the current parameters, and at the proposal */
    double *expected;     /* [local chains] log p(path, data) at the draw, if linearity holds */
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

static void run_probes(const Conjugacy *conjugacy, int count) {
    conjugacy->probes->args.paths = count;
    filter_batch_upload(conjugacy->probes);
    filter_batch_run(conjugacy->probes, KERNEL_path_residuals, 0, 0);
}

static double *residuals(const Conjugacy *conjugacy, int own, int probe) {
    return NK_ROW(NK_ROW(conjugacy->probes->args.memo, own, conjugacy->probes->args.memo_length),
                  probe, conjugacy->length);
}

static bool is_affine(const Conjugacy *conjugacy, int own) {
    const double *at[CORNERS];
    size_t last = conjugacy->length - 1;
    bool affine = true;
    for (int corner = 0; corner < CORNERS; corner++) {
        at[corner] = residuals(conjugacy, own, corner);
        affine &= fabs(at[corner][last] - at[0][last]) <= 1e-11 * fabs(at[0][last]);
    }
    for (size_t i = 0; i < last; i++)
        affine &= fabs(at[0][i] - at[1][i] - at[2][i] + at[3][i]) <=
                  1e-7 * (1 + fabs(at[0][i]) + fabs(at[1][i]) + fabs(at[2][i]));
    return affine;
}

/* Tests the unknowns marked in is_linear, by a mixed second difference of the residuals in two
 * random directions, each as wide as the priors. */
static bool are_linear(Conjugacy *conjugacy, const double *position, NestorStream *stream) {
    const Islands *chains = &conjugacy->probes->islands;
    int size = conjugacy->problem->unknowns;
    double corner[CORNERS][PROBLEM_MAX_UNKNOWNS];
    for (int chain = 0; chain < chains->total; chain++) {
        for (int i = 0; i < size; i++) {
            double sd = conjugacy->is_linear[i] * conjugacy->problem->prior[i].b;
            double first = sd * nestor_random_normal(stream);
            double second = sd * nestor_random_normal(stream);
            for (int k = 0; k < CORNERS; k++)
                corner[k][i] =
                    NK_ROW(position, chain, size)[i] + (k & 1) * first + (k >> 1) * second;
        }
        for (int k = 0; k < CORNERS; k++)
            filter_batch_place(conjugacy->probes, chain, k, corner[k]);
    }
    run_probes(conjugacy, CORNERS);
    bool linear = true;
    for (int own = 0; own < chains->owned; own++)
        linear &= is_affine(conjugacy, own);
    return !comm_any(!linear);
}

static bool is_candidate(const Problem *problem, int unknown) {
    return problem->prior[unknown].family == NESTOR_NORMAL && !problem_is_joint(problem, unknown);
}

static Status none_linear(const Problem *problem) {
    return BAD_INPUT(model_place(problem->model, problem->model->params.line),
                     "no unknown has a normal prior and enters only the means of normal laws, "
                     "linearly, so there is nothing to update conjugately; use fit.method pgas");
}

Status conjugacy_require_candidate(const Problem *problem) {
    for (int i = 0; i < problem->unknowns; i++)
        if (is_candidate(problem, i))
            return STATUS_OK;
    return none_linear(problem);
}

bool conjugacy_suits_a_function(Arena *arena, const Problem *problem) {
    const Group *params = &problem->model->params;
    Prover *prover = NULL;
    for (int field = 0; field < params->fields.count; field++) {
        double linear[PROBLEM_MAX_UNKNOWNS];
        int count = 0;
        for (int i = 0; problem->model->function[field] && i < problem->unknowns; i++) {
            int place = problem->unknown_place[i];
            bool own = place >= params->offset[field] && place < params->offset[field + 1] &&
                       is_candidate(problem, i);
            linear[i] = own;
            count += own;
        }
        prover = count > 0 && !prover ? prover_create(arena, problem) : prover;
        if (count > 0 && !prover_refutes_conjugacy(prover, linear))
            return true;
    }
    return false;
}

static int field_size(const Problem *problem, int unknown) {
    const int *offset = problem->model->params.offset;
    while (offset[1] <= problem->unknown_place[unknown])
        offset++;
    return offset[1] - offset[0];
}

/* Of two unknowns that multiply each other only one can be linear, so the elements of the longest
 * arrays are tried first. */
Status conjugacy_find(Conjugacy *conjugacy, const double *position) {
    const Problem *problem = conjugacy->problem;
    const Inference *inference = conjugacy->fit->inference;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    Prover *prover = prover_create(conjugacy->fit->arena, problem);
    for (int size = problem->model->params.elements.count; size > 0; size--) {
        for (int i = 0; i < problem->unknowns; i++) {
            if (field_size(problem, i) != size || !is_candidate(problem, i))
                continue;
            conjugacy->is_linear[i] = 1;
            conjugacy->is_linear[i] = are_linear(conjugacy, position, &stream) &&
                                      !prover_refutes_conjugacy(prover, conjugacy->is_linear);
        }
    }
    for (int i = 0; i < conjugacy->fit->chains * problem->unknowns; i++)
        conjugacy->step[i] = 0.2 * inference->unit[i % problem->unknowns];
    list_linear(conjugacy);
    return conjugacy->count > 0 ? STATUS_OK : none_linear(problem);
}

typedef struct {
    const Conjugacy *conjugacy;
    Posterior *posterior;
} Factoring;

static void factor_chain(void *context, int worker, int own) {
    const Conjugacy *conjugacy = ((const Factoring *)context)->conjugacy;
    Posterior *posterior = ((const Factoring *)context)->posterior + own;
    int count = conjugacy->count;
    double *base = residuals(conjugacy, own, count);
    double *root = posterior->root;
    double log_rest = base[conjugacy->length - 1];
    (void)worker;
    for (int j = 0; j < count; j++)
        add_doubles(residuals(conjugacy, own, j), -1, base, conjugacy->length);
    base[conjugacy->length - 1] = 0;
    products_of_rows(residuals(conjugacy, own, 0), count + 1, residuals(conjugacy, own, 0),
                     count + 1, (int)conjugacy->length, root);
    for (int j = 0; j <= count; j++)
        root[j * (count + 1) + j] += 1;
    bool sound = upper_cholesky(count + 1, root);
    for (int i = 0; i <= count; i++)
        for (int j = 0; j < i; j++)
            root[i * (count + 1) + j] = root[j * (count + 1) + i];
    double misfit = NK_ROW(root, count, count + 1)[count];
    posterior->log_peak = sound ? log_rest - 0.5 * (misfit * misfit - 1) : NAN;
    posterior->log_marginal = posterior->log_peak;
    for (int j = 0; j < count; j++)
        posterior->log_marginal -= log(root[j * (count + 1) + j]);
}

/* Sets posterior[local chains]. The last parameter set has every linear unknown at its prior mean,
 * and set j has unknown j one prior sd higher. */
static void factor(const Conjugacy *conjugacy, const double *position, Posterior *posterior) {
    const Islands *chains = &conjugacy->probes->islands;
    const NestorDistribution *prior = conjugacy->problem->prior;
    const Backend *backend = conjugacy->fit->inference->backend;
    size_t size = (size_t)conjugacy->problem->unknowns;
    double probe[PROBLEM_MAX_UNKNOWNS];
    for (int chain = chains->first; chain < chains->first + chains->owned; chain++) {
        copy_doubles(probe, NK_ROW(position, chain, size), size);
        for (int k = 0; k <= conjugacy->count; k++) {
            for (int j = 0; j < conjugacy->count; j++)
                probe[conjugacy->linear[j]] =
                    prior[conjugacy->linear[j]].a + (j == k) * prior[conjugacy->linear[j]].b;
            filter_batch_place(conjugacy->probes, chain, k, probe);
        }
    }
    run_probes(conjugacy, conjugacy->count + 1);
    backend->run(backend, chains->owned, factor_chain, &(Factoring){conjugacy, posterior});
}

/* Draws the linear unknowns. Returns the log p(path, data) that linearity predicts there. */
static double draw_linear(const Conjugacy *conjugacy, const Posterior *posterior,
                          NestorStream *stream, double *position) {
    int count = conjugacy->count;
    double white[PROBLEM_MAX_UNKNOWNS];
    double expected = posterior->log_peak;
    for (int j = 0; j < count; j++) {
        double noise = nestor_random_normal(stream);
        white[j] = noise - NK_ROW(posterior->root, count, count + 1)[j];
        expected -= 0.5 * noise * noise;
    }
    for (int j = count - 1; j >= 0; j--) {
        const double *row = NK_ROW(posterior->root, j, count + 1);
        NestorDistribution prior = conjugacy->problem->prior[conjugacy->linear[j]];
        white[j] /= row[j];
        add_doubles(white, -white[j], row, (size_t)j);
        position[conjugacy->linear[j]] = prior.a + prior.b * white[j];
        expected += 0.5 * white[j] * white[j];
    }
    return expected;
}

/* Checks each draw against its prediction, since conjugacy_find tested only the first paths. */
static Status verify(const Conjugacy *conjugacy) {
    bool linear = true;
    run_probes(conjugacy, 1);
    for (int own = 0; own < conjugacy->probes->islands.owned; own++) {
        const double *found = residuals(conjugacy, own, 0);
        int last = (int)conjugacy->length - 1;
        linear &=
            fabs(found[last] - 0.5 * nk_dot(found, found, last) - conjugacy->expected[own]) < 0.1;
    }
    if (!comm_any(!linear))
        return STATUS_OK;
    const Model *model = conjugacy->problem->model;
    return BAD_INPUT(model_place(model, model->params.line),
                     "the unknowns with normal priors entered the model linearly at first, but at "
                     "a later draw they did not, or their priors are too wide to tell; use "
                     "fit.method pgas, or narrow the priors");
}

/* The unknowns that are not linear are moved in rotation. Returns -1 if there are none. */
static int whose_turn(const Conjugacy *conjugacy, int iteration) {
    int others = conjugacy->problem->unknowns - conjugacy->count;
    for (int i = 0, skipped = 0; others > 0; i++)
        if (!conjugacy_covers(conjugacy, i) && skipped++ == iteration % others)
            return i;
    return -1;
}

Status conjugacy_draw(Conjugacy *conjugacy, int iteration, double *position) {
    const Inference *inference = conjugacy->fit->inference;
    const Problem *problem = conjugacy->problem;
    const Islands *chains = &conjugacy->probes->islands;
    size_t size = (size_t)problem->unknowns;
    uint32_t round = inference_next_round(inference);
    list_linear(conjugacy);
    int moved = whose_turn(conjugacy, iteration);
    NestorStream shared = inference_stream(inference, round, -1);
    copy_doubles(conjugacy->trial, position, (size_t)chains->total * size);
    for (int chain = 0; moved >= 0 && chain < chains->total; chain++)
        NK_CELL(conjugacy->trial, chain, size, moved) +=
            NK_ROW(conjugacy->step, chain, size)[moved] * nestor_random_normal(&shared);
    factor(conjugacy, position, conjugacy->posterior);
    if (moved >= 0)
        factor(conjugacy, conjugacy->trial, conjugacy->posterior + chains->owned);
    for (int own = 0; own < chains->owned; own++) {
        NestorStream stream = inference_stream(inference, round, chains->first + own);
        double *now = NK_ROW(position, chains->first + own, size);
        const double *trial = NK_ROW(conjugacy->trial, chains->first + own, size);
        const Posterior *here = &conjugacy->posterior[own];
        const Posterior *there = here + chains->owned;
        bool accepted = moved >= 0 && log(nestor_random_unit(&stream)) <
                                          there->log_marginal - here->log_marginal +
                                              position_log_prior(problem, trial) -
                                              position_log_prior(problem, now);
        if (accepted)
            now[moved] = trial[moved];
        if (moved >= 0 && iteration < conjugacy->fit->plan.warmup)
            conjugacy->step[(size_t)(chains->first + own) * size + (size_t)moved] *=
                exp((accepted - 0.44) / sqrt(1 + iteration / 50.0));
        conjugacy->expected[own] = draw_linear(conjugacy, accepted ? there : here, &stream, now);
        filter_batch_place(conjugacy->probes, chains->first + own, 0, now);
    }
    islands_gather(chains, position, size * sizeof(double));
    islands_gather(chains, conjugacy->step, size * sizeof(double));
    return verify(conjugacy);
}

Conjugacy *conjugacy_create(Memory *memory, Fit *fit, const FilterBatch *paths) {
    const Problem *problem = fit->inference->problem;
    size_t size = (size_t)problem->unknowns;
    size_t length = nk_residuals_length(fit->inference->record->rows, problem_columns(problem));
    int probes = (int)fmax(problem->unknowns + 1, CORNERS);
    int owned = paths->islands.owned;
    Conjugacy *conjugacy = ARENA_NEW(memory->arena, Conjugacy, 1);
    *conjugacy =
        (Conjugacy){fit,
                    problem,
                    filter_batch_create(memory, fit->inference,
                                        (FilterBatchShape){.count = fit->chains,
                                                           .size = NK_VECTOR,
                                                           .probes = probes,
                                                           .memo = (size_t)probes * length}),
                    length,
                    .trial = HOST_ARRAY(memory, double, fit->chains, size),
                    .posterior = ARENA_NEW(memory->arena, Posterior, 2 * owned),
                    .expected = HOST_ARRAY(memory, double, 1, owned)};
    conjugacy->is_linear = resumable_array(&fit->resumable, memory, "is_linear", size);
    conjugacy->step =
        resumable_array(&fit->resumable, memory, "collapsed_step", (size_t)fit->chains * size);
    conjugacy->probes->args.path = paths->args.path;
    for (int i = 0; i < 2 * owned; i++)
        conjugacy->posterior[i].root = HOST_ARRAY(memory, double, size + 1, size + 1);
    return conjugacy;
}
