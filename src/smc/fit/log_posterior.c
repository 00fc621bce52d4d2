#include "smc/fit/log_posterior.h"

#include "comm/comm.h"
#include "kernel/model/joint_prior.h"

/* The most points, shifted ones included, that one launch evaluates for finite differences. */
enum { MAX_DIFFERENCE_POINTS = 1 << 14 };

LogPosterior log_posterior_create(Memory *memory, Inference *inference, int groups) {
    int unknowns = inference->problem->unknowns;
    int times = inference->series->length;
    int workspaces = inference->tape ? memory->backend->workers : groups;
    LogPosterior posterior = {.inference = inference,
                              .tempering = {0, times, 1},
                              .difference_step = ARENA_NEW(memory->arena, double, unknowns),
                              .workspaces = workspaces,
                              .slots = HOST_ARRAY(memory, AdSlot, workspaces,
                                                  inference->tape ? inference->tape->slots : 0),
                              .jacobian = HOST_ARRAY(memory, Lanes, workspaces, unknowns),
                              .filter_arena = arena_create_child(memory->arena)};
    for (int i = 0; i < unknowns; i++)
        posterior.difference_step[i] = 1e-7 * inference->typical_scale[i];
    return posterior;
}

PointGroup *log_posterior_points(Memory *memory, const LogPosterior *posterior) {
    int unknowns = posterior->inference->problem->unknowns;
    PointGroup *points = HOST_ARRAY(memory, PointGroup, 1, posterior->workspaces);
    Lanes *lanes = HOST_ARRAY(memory, Lanes, 2 * posterior->workspaces, unknowns);
    for (int i = 0; !memory->counting && i < posterior->workspaces; i++)
        points[i] = (PointGroup){.unconstrained = NK_ROW(lanes, 2 * i, unknowns),
                                 .gradient = NK_ROW(lanes, 2 * i + 1, unknowns)};
    return points;
}

typedef struct {
    GroupWork work;
    void *context;
    int first;
} GroupTask;

/* The status is dropped, since work with a tape cannot fail. */
static void work_on_group(void *context, int worker, int index) {
    const GroupTask *task = context;
    task->work(task->context, worker, (NkRange){task->first + index, 1});
}

Status log_posterior_for_groups(LogPosterior *posterior, int groups, GroupWork work, void *context,
                                void *results, size_t bytes) {
    const Backend *backend = posterior->inference->backend;
    if (!posterior->inference->tape) {
        for (int batch = 0; batch * posterior->workspaces < groups; batch++)
            TRY(work(context, 0, nk_subrange(batch, posterior->workspaces, groups)));
        comm_broadcast(results, (size_t)groups * bytes);
        return STATUS_OK;
    }
    Islands layout = islands_distribute(groups, 1, backend);
    backend->run(backend, layout.local_count, work_on_group,
                 &(GroupTask){work, context, layout.first});
    islands_allgather(&layout, results, bytes);
    return STATUS_OK;
}

bool log_posterior_any(const LogPosterior *posterior, bool condition) {
    return posterior->inference->tape ? condition : comm_any(condition);
}

/* Adds a difference step, enlarged so that rounding cannot absorb it. */
NESTOR_INLINE double shifted(double unconstrained, double step) {
    return unconstrained + (step + 1e-13 * fabs(unconstrained));
}

typedef struct {
    const Lanes *unconstrained;
    Lanes *value, *jacobian, *log_prior, *gradient;
} Coordinate;

NESTOR_INLINE void add_prior(NestorFamily family, NestorDistribution prior, double step,
                             Coordinate coordinate) {
    prior.family = family;
    EACH_LANE(lane) {
        double unconstrained = coordinate.unconstrained->at[lane];
        double value = nk_constrain(prior, unconstrained);
        double log_prior = nk_log_prior(prior, unconstrained, value);
        coordinate.value->at[lane] = value;
        coordinate.log_prior->at[lane] += log_prior;
        if (family == NESTOR_NORMAL) {
            coordinate.jacobian->at[lane] = 1;
            coordinate.gradient->at[lane] = (prior.a - unconstrained) * (1 / (prior.b * prior.b));
        } else {
            double ahead = shifted(unconstrained, step);
            double value_ahead = nk_constrain(prior, ahead);
            double inverse = 1 / (ahead - unconstrained);
            coordinate.jacobian->at[lane] = (value_ahead - value) * inverse;
            coordinate.gradient->at[lane] =
                (nk_log_prior(prior, ahead, value_ahead) - log_prior) * inverse;
        }
    }
}

/* Its base is not a constant, so this holds every density. Inlined, it slows the other priors. */
NESTOR_NOINLINE void add_truncated_prior(const NestorDistribution *prior, double step,
                                         Coordinate coordinate) {
    add_prior(NESTOR_TRUNCATED, *prior, step, coordinate);
}

CPU_DISPATCH static Lanes joint_log_ratio(const NkJointPrior *joint, const Lanes *unconstrained) {
    Lanes log_ratio = lanes_of(0);
    for (int lane = 0; lane < NK_VECTOR; lane += NK_SIMD_WIDTH)
        nk_joint_add_log_ratio(joint, (const double *)unconstrained + lane, NK_VECTOR,
                               log_ratio.at + lane, NK_SIMD_WIDTH);
    return log_ratio;
}

/* Corrects the log prior for the members of a joint prior, which add_prior treated as standard
 * normals. A member's Jacobian is then with respect to its normal score; see apply_chain_rule. */
static void add_joint_prior(const NkJointPrior *joint, PointGroup *points, Lanes *jacobian,
                            AdSlot *slots, bool gradient) {
    const double step = 1e-7;
    const double *unconstrained = (const double *)points->unconstrained;
    Lanes log_ratio = joint_log_ratio(joint, points->unconstrained);
    EACH_LANE(lane) {
        points->log_prior.at[lane] += log_ratio.at[lane];
    }
    for (int i = 0; i < joint->count; i++) {
        int unknown = joint->member[i];
        for (int lane = 0; slots && lane < NK_VECTOR; lane++)
            slots[unknown].value.at[lane] =
                nk_joint_value(joint, i, unconstrained + lane, NK_VECTOR);
        if (!gradient)
            continue;
        Lanes saved = points->unconstrained[unknown];
        EACH_LANE(lane) {
            points->unconstrained[unknown].at[lane] += step;
        }
        Lanes ahead = joint_log_ratio(joint, points->unconstrained);
        for (int lane = 0; lane < NK_VECTOR; lane++) {
            points->gradient[unknown].at[lane] += (ahead.at[lane] - log_ratio.at[lane]) / step;
            if (slots)
                jacobian[unknown].at[lane] =
                    (nk_joint_value(joint, i, unconstrained + lane, NK_VECTOR) -
                     slots[unknown].value.at[lane]) /
                    (step * NK_CELL(joint->cholesky, i, joint->count, i));
        }
        points->unconstrained[unknown] = saved;
    }
}

/* Sets the log prior and its gradient. Unless `slots` is NULL, it stores the unknowns' values
 * there. */
CPU_DISPATCH static void evaluate_priors(const Inference *inference, PointGroup *points,
                                         Lanes *jacobian, AdSlot *slots, bool gradient) {
    const Problem *problem = inference->problem;
    Lanes unused;
    points->log_prior = lanes_of(0);
    for (int i = 0; i < problem->unknowns; i++) {
        Coordinate coordinate = {points->unconstrained + i, slots ? &slots[i].value : &unused,
                                 jacobian + i, &points->log_prior, points->gradient + i};
        NestorDistribution prior = problem->prior[i];
        double step = 1e-7 * inference->typical_scale[i];
        switch (prior.family) {
#define ADD_PRIOR(family, ...)                                                                     \
    case NESTOR_##family:                                                                          \
        add_prior(NESTOR_##family, prior, step, coordinate);                                       \
        break;
            NESTOR_FAMILIES(ADD_PRIOR)
        default:
            add_truncated_prior(&problem->prior[i], step, coordinate);
        }
    }
    if (problem->joint.count > 0)
        add_joint_prior(&problem->joint, points, jacobian, slots, gradient);
    EACH_LANE(lane) {
        double sum = points->log_prior.at[lane];
        points->log_prior.at[lane] = sum < INFINITY ? sum : -INFINITY;
    }
}

static AdSlot *slots_of(const LogPosterior *posterior, int workspace) {
    const AdTape *tape = posterior->inference->tape;
    return tape ? NK_ROW(posterior->slots, workspace, tape->slots) : NULL;
}

static Lanes *jacobian_of(const LogPosterior *posterior, int workspace) {
    return NK_ROW(posterior->jacobian, workspace, posterior->inference->problem->unknowns);
}

void log_posterior_evaluate_prior(const LogPosterior *posterior, PointGroup *points,
                                  int workspace) {
    evaluate_priors(posterior->inference, points + workspace, jacobian_of(posterior, workspace),
                    slots_of(posterior, workspace), false);
}

CPU_DISPATCH static void apply_chain_rule(const Problem *problem, Lanes *jacobian,
                                          const AdSlot *slots, Lanes *gradient) {
    const NkJointPrior *joint = &problem->joint;
    for (int i = 0; i < joint->count; i++) {
        int unknown = joint->member[i];
        for (int j = 0; j <= i; j++) {
            EACH_LANE(lane) {
                gradient[joint->member[j]].at[lane] +=
                    NK_CELL(joint->cholesky, i, joint->count, j) * jacobian[unknown].at[lane] *
                    slots[unknown].adjoint.at[lane];
            }
        }
        jacobian[unknown] = lanes_of(0);
    }
    for (int i = 0; i < problem->unknowns; i++) {
        EACH_LANE(lane) {
            gradient[i].at[lane] += jacobian[i].at[lane] * slots[i].adjoint.at[lane];
        }
    }
}

static const Likelihood *filters_for(LogPosterior *posterior, int count) {
    Inference *inference = posterior->inference;
    Likelihood *likelihood = &posterior->likelihood;
    if (likelihood->count != count || likelihood->particles != posterior->particles) {
        arena_release(posterior->filter_arena);
        *likelihood = likelihood_create(
            &(Memory){.arena = posterior->filter_arena, .backend = inference->backend}, inference,
            count, posterior->particles);
    }
    return likelihood;
}

const Likelihood *log_posterior_filters(LogPosterior *posterior, int groups) {
    return filters_for(posterior, groups * NK_VECTOR);
}

/* Sets the two parts of the log likelihood, each [count], at unconstrained[count][unknowns]. */
static Status run_filters(LogPosterior *posterior, const double *unconstrained, int count,
                          double *untempered, double *tempered) {
    const Likelihood *likelihood = filters_for(posterior, count);
    Tempering tempering = posterior->tempering;
    likelihood_set_parameters(likelihood, unconstrained);
    clear_doubles(untempered, (size_t)count);
    if (tempering.untempered_times > 0) {
        TRY(likelihood_run(likelihood, 0, tempering.untempered_times));
        copy_doubles(untempered, likelihood->log_likelihood, (size_t)count);
    }
    TRY(likelihood_run(likelihood, tempering.untempered_times, tempering.times));
    for (int i = 0; i < count; i++)
        tempered[i] = likelihood->log_likelihood[i] > -INFINITY
                          ? likelihood->log_likelihood[i] - untempered[i]
                          : -INFINITY;
    return STATUS_OK;
}

static Status evaluate_by_filters(LogPosterior *posterior, PointGroup *points, int groups) {
    SCOPED_ARENA(arena);
    int size = posterior->inference->problem->unknowns;
    int count = groups * NK_VECTOR;
    double *unconstrained = ARENA_NEW(&arena, double, (size_t)count *(size_t)size);
    Lanes *untempered = ARENA_NEW(&arena, Lanes, groups);
    Lanes *tempered = ARENA_NEW(&arena, Lanes, groups);
    for (int i = 0; i < groups; i++)
        lanes_store(size, points[i].unconstrained, NK_ROW(unconstrained, i * NK_VECTOR, size),
                    (size_t)size, NK_VECTOR);
    TRY(run_filters(posterior, unconstrained, count, (double *)untempered, (double *)tempered));
    for (int i = 0; i < groups; i++)
        points[i].log_likelihood = (LogLikelihoods){untempered[i], tempered[i]};
    return STATUS_OK;
}

/* Differentiates at the points in index[count], each given as group x NK_VECTOR + lane. */
static Status differentiate_batch(LogPosterior *posterior, PointGroup *points, const int *index,
                                  int count) {
    SCOPED_ARENA(arena);
    int size = posterior->inference->problem->unknowns;
    int total = count * (size + 1);
    double *unconstrained = ARENA_NEW(&arena, double, (size_t)total *(size_t)size);
    double *untempered = ARENA_NEW(&arena, double, total);
    double *tempered = ARENA_NEW(&arena, double, total);
    for (int i = 0; i < total; i++) {
        int point = index[i / (size + 1)];
        int moved = i % (size + 1) - 1;
        double *entry = NK_ROW(unconstrained, i, size);
        for (int j = 0; j < size; j++)
            entry[j] = moved < 0 ? points[point / NK_VECTOR].unconstrained[j].at[point % NK_VECTOR]
                                 : NK_CELL(unconstrained, i - 1 - moved, size, j);
        if (moved >= 0)
            entry[moved] = shifted(entry[moved], posterior->difference_step[moved]);
    }
    TRY(run_filters(posterior, unconstrained, total, untempered, tempered));
    for (int i = 0, centre = 0; i < count; i++, centre += size + 1) {
        PointGroup *entry = &points[index[i] / NK_VECTOR];
        int lane = index[i] % NK_VECTOR;
        entry->log_likelihood.untempered.at[lane] = untempered[centre];
        entry->log_likelihood.tempered.at[lane] = tempered[centre];
        for (int j = 0, ahead = centre + 1; j < size; j++, ahead++) {
            double change = untempered[ahead] - untempered[centre] +
                            posterior->tempering.exponent * (tempered[ahead] - tempered[centre]);
            double step =
                NK_CELL(unconstrained, ahead, size, j) - NK_CELL(unconstrained, centre, size, j);
            entry->gradient[j].at[lane] += isfinite(change) ? change / step : 0;
        }
    }
    return STATUS_OK;
}

/* Filter failures are not recorded here: a trajectory that diverges visits absurd values, which say
 * nothing about the model. */
static Status differentiate_by_filters(LogPosterior *posterior, PointGroup *points, int groups) {
    SCOPED_ARENA(arena);
    Inference *inference = posterior->inference;
    int *index = ARENA_NEW(&arena, int, groups *NK_VECTOR);
    int count = 0;
    for (int i = 0; i < groups; i++) {
        points[i].log_likelihood = (LogLikelihoods){lanes_of(-INFINITY), lanes_of(-INFINITY)};
        for (int lane = 0; lane < NK_VECTOR; lane++)
            if (points[i].active.at[lane] > 0 && points[i].log_prior.at[lane] > -INFINITY)
                index[count++] = i * NK_VECTOR + lane;
    }
    comm_broadcast(&count, sizeof count);
    comm_broadcast(index, (size_t)count * sizeof *index);
    FilterFailures failures = inference->failures;
    int batch_size = MAX_DIFFERENCE_POINTS / (inference->problem->unknowns + 1);
    Status status = STATUS_OK;
    for (int first = 0; first < count && status == STATUS_OK; first += batch_size)
        status = differentiate_batch(posterior, points, index + first,
                                     count - first < batch_size ? count - first : batch_size);
    inference->failures = failures;
    return status;
}

Status log_posterior_evaluate(LogPosterior *posterior, PointGroup *points, int workspace, int count,
                              bool gradient) {
    const Inference *inference = posterior->inference;
    const AdTape *tape = inference->tape;
    int unknowns = inference->problem->unknowns;
    /* Processors of different kinds round differently, and a trajectory magnifies the difference.
     * So ranks that work together all take the root's points. */
    if (!tape && gradient)
        comm_broadcast(points[workspace].unconstrained,
                       2 * (size_t)count * (size_t)unknowns * sizeof(Lanes));
    for (int i = workspace; i < workspace + count; i++) {
        AdSlot *slots = slots_of(posterior, i);
        evaluate_priors(inference, points + i, jacobian_of(posterior, i), slots, gradient);
        if (!tape)
            continue;
        points[i].log_likelihood = ad_tape_run(tape, posterior->tempering, gradient, slots);
        if (gradient)
            apply_chain_rule(inference->problem, jacobian_of(posterior, i), slots,
                             points[i].gradient);
    }
    if (tape)
        return STATUS_OK;
    return gradient ? differentiate_by_filters(posterior, points + workspace, count)
                    : evaluate_by_filters(posterior, points + workspace, count);
}

Lanes log_posterior_density(const LogPosterior *posterior, const PointGroup *points) {
    Lanes density;
    EACH_LANE(lane) {
        density.at[lane] = points->log_prior.at[lane] + points->log_likelihood.untempered.at[lane] +
                           posterior->tempering.exponent * points->log_likelihood.tempered.at[lane];
    }
    return density;
}

void log_posterior_scale_differences(LogPosterior *posterior, Draws draws) {
    for (int i = 0; i < posterior->inference->problem->unknowns; i++) {
        double sd =
            sample_mean_sd((Sample){draws.unconstrained + i, (size_t)draws.count, draws.stride}).sd;
        posterior->difference_step[i] =
            1e-6 * (sd > 0 ? sd : posterior->inference->typical_scale[i]);
    }
}

typedef struct {
    LogPosterior *posterior;
    PointGroup *points;
    Draws draws;
    int gradient_size;
    Lanes *result;
} EvaluationTask;

static Status evaluate_groups(void *context, int workspace, NkRange groups) {
    const EvaluationTask *task = context;
    int unknowns = task->posterior->inference->problem->unknowns;
    PointGroup *points = task->points + workspace;
    for (int i = 0; i < groups.count; i++) {
        NkRange range = nk_subrange(groups.first + i, NK_VECTOR, task->draws.count);
        lanes_load(unknowns, NK_ROW(task->draws.unconstrained, range.first, task->draws.stride),
                   task->draws.stride, range.count, points[i].unconstrained);
        points[i].active = lanes_of(1);
    }
    TRY(log_posterior_evaluate(task->posterior, task->points, workspace, groups.count,
                               task->gradient_size > 0));
    for (int i = 0; i < groups.count; i++) {
        Lanes *result = NK_ROW(task->result, groups.first + i, LOG_PARTS + task->gradient_size);
        result[LOG_PRIOR] = points[i].log_prior;
        result[LOG_UNTEMPERED] = points[i].log_likelihood.untempered;
        result[LOG_TEMPERED] = points[i].log_likelihood.tempered;
        lanes_copy(task->gradient_size, points[i].gradient, result + LOG_PARTS);
    }
    return STATUS_OK;
}

Status log_posterior_each(LogPosterior *posterior, PointGroup *points, Draws draws, bool gradient,
                          Lanes *result) {
    EvaluationTask task = {posterior, points, draws,
                           gradient ? posterior->inference->problem->unknowns : 0, result};
    return log_posterior_for_groups(posterior, lanes_groups(draws.count), evaluate_groups, &task,
                                    result,
                                    (size_t)(LOG_PARTS + task.gradient_size) * sizeof(Lanes));
}

Status log_posterior_densities(LogPosterior *posterior, PointGroup *points, Draws draws,
                               double *log_density, double *gradient) {
    int size = gradient ? posterior->inference->problem->unknowns : 0;
    SCOPED_ARENA(arena);
    Lanes *result = ARENA_NEW(&arena, Lanes, lanes_groups(draws.count) * (LOG_PARTS + size));
    TRY(log_posterior_each(posterior, points, draws, gradient != NULL, result));
    for (int i = 0; i < draws.count; i++) {
        const Lanes *row = NK_ROW(result, i / NK_VECTOR, LOG_PARTS + size);
        int lane = i % NK_VECTOR;
        log_density[i] = fmax(row[LOG_PRIOR].at[lane] + row[LOG_TEMPERED].at[lane], -INFINITY);
        for (int j = 0; j < size; j++)
            NK_CELL(gradient, i, size, j) = row[LOG_PARTS + j].at[lane];
    }
    return STATUS_OK;
}
