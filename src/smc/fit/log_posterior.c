#include "smc/fit/log_posterior.h"

#include "comm/comm.h"
#include "kernel/model/joint_prior.h"

/* The most points, shifted ones included, that one launch evaluates for finite differences. */
enum { DIFFERENCE_WAVE = 1 << 14 };

LogPosterior log_posterior_create(Memory *memory, Inference *inference, int groups) {
    int unknowns = inference->problem->unknowns;
    int rows = inference->record->rows;
    int workspaces = inference->tape ? memory->backend->workers : groups;
    LogPosterior posterior = {.inference = inference,
                              .tempering = {0, rows, 1},
                              .difference_step = ARENA_NEW(memory->arena, double, unknowns),
                              .workspaces = workspaces,
                              .slots = HOST_ARRAY(memory, AdSlot, workspaces,
                                                  inference->tape ? inference->tape->slots : 0),
                              .jacobian = HOST_ARRAY(memory, Lanes, workspaces, unknowns),
                              .filters = arena_within(memory->arena)};
    for (int i = 0; i < unknowns; i++)
        posterior.difference_step[i] = 1e-7 * inference->unit[i];
    return posterior;
}

Points *log_posterior_points(Memory *memory, const LogPosterior *posterior) {
    int unknowns = posterior->inference->problem->unknowns;
    Points *points = HOST_ARRAY(memory, Points, 1, posterior->workspaces);
    Lanes *lanes = HOST_ARRAY(memory, Lanes, 2 * posterior->workspaces, unknowns);
    for (int i = 0; !memory->counting && i < posterior->workspaces; i++)
        points[i] = (Points){.position = NK_ROW(lanes, 2 * i, unknowns),
                             .gradient = NK_ROW(lanes, 2 * i + 1, unknowns)};
    return points;
}

typedef struct {
    GroupWork work;
    void *context;
    int first;
} Share;

/* The status is dropped, since work with a tape cannot fail. */
static void work_on_group(void *context, int worker, int batch) {
    const Share *share = context;
    share->work(share->context, worker, (NkRange){share->first + batch, 1});
}

Status log_posterior_share_out(LogPosterior *posterior, int groups, GroupWork work, void *context,
                               void *results, size_t bytes) {
    const Backend *backend = posterior->inference->backend;
    if (!posterior->inference->tape) {
        for (int wave = 0; wave * posterior->workspaces < groups; wave++)
            TRY(work(context, 0, nk_piece(wave, posterior->workspaces, groups)));
        comm_broadcast(results, (size_t)groups * bytes);
        return STATUS_OK;
    }
    Islands shares = islands_deal(groups, 1, backend);
    backend->run(backend, shares.owned, work_on_group, &(Share){work, context, shares.first});
    islands_gather(&shares, results, bytes);
    return STATUS_OK;
}

bool log_posterior_goes_on(const LogPosterior *posterior, bool wanted) {
    return posterior->inference->tape ? wanted : comm_any(wanted);
}

/* Adds a difference step, enlarged so that rounding cannot absorb it. */
NESTOR_INLINE double shifted(double position, double step) {
    return position + (step + 1e-13 * fabs(position));
}

typedef struct {
    const Lanes *position;
    Lanes *value, *jacobian, *log_prior, *gradient;
} Coordinate;

NESTOR_INLINE void add_prior(NestorFamily family, NestorDistribution prior, double step,
                             Coordinate own) {
    prior.family = family;
    EACH_LANE(lane) {
        double position = own.position->at[lane];
        double value = nk_constrain(prior, position);
        double log_prior = nk_log_prior(prior, position, value);
        own.value->at[lane] = value;
        own.log_prior->at[lane] += log_prior;
        if (family == NESTOR_NORMAL) {
            own.jacobian->at[lane] = 1;
            own.gradient->at[lane] = (prior.a - position) * (1 / (prior.b * prior.b));
        } else {
            double ahead = shifted(position, step);
            double value_ahead = nk_constrain(prior, ahead);
            double inverse = 1 / (ahead - position);
            own.jacobian->at[lane] = (value_ahead - value) * inverse;
            own.gradient->at[lane] =
                (nk_log_prior(prior, ahead, value_ahead) - log_prior) * inverse;
        }
    }
}

FOR_EVERY_CPU static Lanes joint_log_ratio(const NkJoint *joint, const Lanes *position) {
    Lanes ratio = lanes_of(0);
    for (int lane = 0; lane < NK_VECTOR; lane += NK_SIMD_WIDTH)
        nk_joint_add_log_ratio(joint, (const double *)position + lane, NK_VECTOR, ratio.at + lane,
                               NK_SIMD_WIDTH);
    return ratio;
}

/* Corrects the log prior for the members of a joint prior, which add_prior treated as standard
 * normals. A member's Jacobian is then with respect to its normal score; see apply_chain_rule. */
static void add_joint_prior(const NkJoint *joint, Points *points, Lanes *jacobian, AdSlot *slots,
                            bool gradient) {
    const double step = 1e-7;
    const double *position = (const double *)points->position;
    Lanes ratio = joint_log_ratio(joint, points->position);
    EACH_LANE(lane) {
        points->log_prior.at[lane] += ratio.at[lane];
    }
    for (int i = 0; i < joint->count; i++) {
        int own = joint->member[i];
        for (int lane = 0; slots && lane < NK_VECTOR; lane++)
            slots[own].value.at[lane] = nk_joint_value(joint, i, position + lane, NK_VECTOR);
        if (!gradient)
            continue;
        Lanes kept = points->position[own];
        EACH_LANE(lane) {
            points->position[own].at[lane] += step;
        }
        Lanes ahead = joint_log_ratio(joint, points->position);
        for (int lane = 0; lane < NK_VECTOR; lane++) {
            points->gradient[own].at[lane] += (ahead.at[lane] - ratio.at[lane]) / step;
            if (slots)
                jacobian[own].at[lane] = (nk_joint_value(joint, i, position + lane, NK_VECTOR) -
                                          slots[own].value.at[lane]) /
                                         (step * NK_CELL(joint->root, i, joint->count, i));
        }
        points->position[own] = kept;
    }
}

/* Sets the log prior and its gradient. Unless `slots` is NULL, it stores the unknowns' values
 * there. */
FOR_EVERY_CPU static void evaluate_priors(const Inference *inference, Points *points,
                                          Lanes *jacobian, AdSlot *slots, bool gradient) {
    const Problem *problem = inference->problem;
    Lanes unused;
    points->log_prior = lanes_of(0);
    for (int i = 0; i < problem->unknowns; i++) {
        Coordinate own = {points->position + i, slots ? &slots[i].value : &unused, jacobian + i,
                          &points->log_prior, points->gradient + i};
        NestorDistribution prior = problem->prior[i];
        double step = 1e-7 * inference->unit[i];
        switch (prior.family) {
#define ADD_PRIOR(family)                                                                          \
    case NESTOR_##family:                                                                          \
        add_prior(NESTOR_##family, prior, step, own);                                              \
        break;
            AD_FAMILIES(ADD_PRIOR)
        default:
            break;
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

void log_posterior_evaluate_prior(const LogPosterior *posterior, Points *points, int workspace) {
    evaluate_priors(posterior->inference, points + workspace, jacobian_of(posterior, workspace),
                    slots_of(posterior, workspace), false);
}

FOR_EVERY_CPU static void apply_chain_rule(const Problem *problem, Lanes *jacobian,
                                           const AdSlot *slots, Lanes *gradient) {
    const NkJoint *joint = &problem->joint;
    for (int i = 0; i < joint->count; i++) {
        int own = joint->member[i];
        for (int j = 0; j <= i; j++) {
            EACH_LANE(lane) {
                gradient[joint->member[j]].at[lane] += NK_CELL(joint->root, i, joint->count, j) *
                                                       jacobian[own].at[lane] *
                                                       slots[own].adjoint.at[lane];
            }
        }
        jacobian[own] = lanes_of(0);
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
        arena_release(posterior->filters);
        *likelihood =
            likelihood_create(&(Memory){.arena = posterior->filters, .backend = inference->backend},
                              inference, count, posterior->particles);
    }
    return likelihood;
}

const Likelihood *log_posterior_filters(LogPosterior *posterior, int groups) {
    return filters_for(posterior, groups * NK_VECTOR);
}

/* Sets the two parts of the log likelihood, each [count], at unconstrained[count][unknowns]. */
static Status run_filters(LogPosterior *posterior, const double *position, int count,
                          double *settled, double *latest) {
    const Likelihood *likelihood = filters_for(posterior, count);
    Tempering tempering = posterior->tempering;
    likelihood_place(likelihood, position);
    clear_doubles(settled, (size_t)count);
    if (tempering.settled_rows > 0) {
        TRY(likelihood_run(likelihood, 0, tempering.settled_rows));
        copy_doubles(settled, likelihood->value, (size_t)count);
    }
    TRY(likelihood_run(likelihood, tempering.settled_rows, tempering.rows));
    for (int i = 0; i < count; i++)
        latest[i] =
            likelihood->value[i] > -INFINITY ? likelihood->value[i] - settled[i] : -INFINITY;
    return STATUS_OK;
}

static Status evaluate_by_filters(Arena *arena, LogPosterior *posterior, Points *points,
                                  int groups) {
    int size = posterior->inference->problem->unknowns;
    int count = groups * NK_VECTOR;
    double *position = ARENA_NEW(arena, double, (size_t)count *(size_t)size);
    Lanes *settled = ARENA_NEW(arena, Lanes, groups);
    Lanes *latest = ARENA_NEW(arena, Lanes, groups);
    for (int i = 0; i < groups; i++)
        lanes_store(size, points[i].position, NK_ROW(position, i * NK_VECTOR, size), (size_t)size,
                    NK_VECTOR);
    TRY(run_filters(posterior, position, count, (double *)settled, (double *)latest));
    for (int i = 0; i < groups; i++)
        points[i].log_likelihood = (LogLikelihoods){settled[i], latest[i]};
    return STATUS_OK;
}

/* Differentiates at the points in index[count], each given as group x NK_VECTOR + lane. */
static Status differentiate_wave(Arena *arena, LogPosterior *posterior, Points *points,
                                 const int *index, int count) {
    int size = posterior->inference->problem->unknowns;
    int total = count * (size + 1);
    double *position = ARENA_NEW(arena, double, (size_t)total *(size_t)size);
    double *settled = ARENA_NEW(arena, double, total);
    double *latest = ARENA_NEW(arena, double, total);
    for (int i = 0; i < total; i++) {
        int point = index[i / (size + 1)];
        int moved = i % (size + 1) - 1;
        double *own = NK_ROW(position, i, size);
        for (int j = 0; j < size; j++)
            own[j] = moved < 0 ? points[point / NK_VECTOR].position[j].at[point % NK_VECTOR]
                               : NK_CELL(position, i - 1 - moved, size, j);
        if (moved >= 0)
            own[moved] = shifted(own[moved], posterior->difference_step[moved]);
    }
    TRY(run_filters(posterior, position, total, settled, latest));
    for (int i = 0, centre = 0; i < count; i++, centre += size + 1) {
        Points *own = &points[index[i] / NK_VECTOR];
        int lane = index[i] % NK_VECTOR;
        own->log_likelihood.settled.at[lane] = settled[centre];
        own->log_likelihood.latest.at[lane] = latest[centre];
        for (int j = 0, ahead = centre + 1; j < size; j++, ahead++) {
            double rise = settled[ahead] - settled[centre] +
                          posterior->tempering.exponent * (latest[ahead] - latest[centre]);
            double step = NK_CELL(position, ahead, size, j) - NK_CELL(position, centre, size, j);
            own->gradient[j].at[lane] += isfinite(rise) ? rise / step : 0;
        }
    }
    return STATUS_OK;
}

/* Filter failures are not recorded here: a trajectory that diverges visits absurd values, which say
 * nothing about the model. */
static Status differentiate_by_filters(Arena *arena, LogPosterior *posterior, Points *points,
                                       int groups) {
    Inference *inference = posterior->inference;
    int *index = ARENA_NEW(arena, int, groups *NK_VECTOR);
    int count = 0;
    for (int i = 0; i < groups; i++) {
        points[i].log_likelihood = (LogLikelihoods){lanes_of(-INFINITY), lanes_of(-INFINITY)};
        for (int lane = 0; lane < NK_VECTOR; lane++)
            if (points[i].active.at[lane] > 0 && points[i].log_prior.at[lane] > -INFINITY)
                index[count++] = i * NK_VECTOR + lane;
    }
    comm_broadcast(&count, sizeof count);
    comm_broadcast(index, (size_t)count * sizeof *index);
    Setbacks setbacks = inference->setbacks;
    int wave = DIFFERENCE_WAVE / (inference->problem->unknowns + 1);
    Status status = STATUS_OK;
    for (int first = 0; first < count && status == STATUS_OK; first += wave) {
        Arena own = {0};
        status = differentiate_wave(&own, posterior, points, index + first,
                                    count - first < wave ? count - first : wave);
        arena_release(&own);
    }
    inference->setbacks = setbacks;
    return status;
}

Status log_posterior_evaluate(LogPosterior *posterior, Points *points, int workspace, int count,
                              bool gradient) {
    const Inference *inference = posterior->inference;
    const AdTape *tape = inference->tape;
    int unknowns = inference->problem->unknowns;
    /* Processors of different kinds round differently, and a trajectory magnifies the difference.
     * So ranks that work together all take the root's points. */
    if (!tape && gradient)
        comm_broadcast(points[workspace].position,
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
    Arena arena = {0};
    Status status = gradient
                        ? differentiate_by_filters(&arena, posterior, points + workspace, count)
                        : evaluate_by_filters(&arena, posterior, points + workspace, count);
    arena_release(&arena);
    return status;
}

Lanes log_posterior_density(const LogPosterior *posterior, const Points *points) {
    Lanes density;
    EACH_LANE(lane) {
        density.at[lane] = points->log_prior.at[lane] + points->log_likelihood.settled.at[lane] +
                           posterior->tempering.exponent * points->log_likelihood.latest.at[lane];
    }
    return density;
}

void log_posterior_scale_differences(LogPosterior *posterior, Positions draws) {
    for (int i = 0; i < posterior->inference->problem->unknowns; i++) {
        double sd =
            sample_spread((Sample){draws.position + i, (size_t)draws.count, draws.stride}).sd;
        posterior->difference_step[i] = 1e-6 * (sd > 0 ? sd : posterior->inference->unit[i]);
    }
}

typedef struct {
    LogPosterior *posterior;
    Points *points;
    Positions positions;
    int gradient_size;
    Lanes *result;
} Batch;

static Status evaluate_groups(void *context, int workspace, NkRange groups) {
    const Batch *batch = context;
    int unknowns = batch->posterior->inference->problem->unknowns;
    Points *points = batch->points + workspace;
    for (int i = 0; i < groups.count; i++) {
        NkRange own = nk_piece(groups.first + i, NK_VECTOR, batch->positions.count);
        lanes_load(unknowns, NK_ROW(batch->positions.position, own.first, batch->positions.stride),
                   batch->positions.stride, own.count, points[i].position);
        points[i].active = lanes_of(1);
    }
    TRY(log_posterior_evaluate(batch->posterior, batch->points, workspace, groups.count,
                               batch->gradient_size > 0));
    for (int i = 0; i < groups.count; i++) {
        Lanes *result = NK_ROW(batch->result, groups.first + i, LOG_PARTS + batch->gradient_size);
        result[LOG_PRIOR] = points[i].log_prior;
        result[LOG_SETTLED] = points[i].log_likelihood.settled;
        result[LOG_LATEST] = points[i].log_likelihood.latest;
        lanes_copy(batch->gradient_size, points[i].gradient, result + LOG_PARTS);
    }
    return STATUS_OK;
}

Status log_posterior_each(LogPosterior *posterior, Points *points, Positions positions,
                          bool gradient, Lanes *result) {
    Batch batch = {posterior, points, positions,
                   gradient ? posterior->inference->problem->unknowns : 0, result};
    return log_posterior_share_out(posterior, lanes_groups(positions.count), evaluate_groups,
                                   &batch, result,
                                   (size_t)(LOG_PARTS + batch.gradient_size) * sizeof(Lanes));
}
