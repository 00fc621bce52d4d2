/* The components are those of a Gaussian mixture that is grown by splitting: each is cut in two
 * along its best coordinate and refined by EM, and the split is kept if the Bayesian information
 * criterion favours it (Pelleg and Moore, 2000). */
#include "numerics/student_mixture.h"

#include "base/doubles.h"

#include <nestor/detail/continuous.h>

/* The search for a split costs size^3, and in more dimensions few samples could support one. */
enum { MAX_COMPONENTS = 8, MAX_SIZE_TO_SPLIT = 24, EM_ITERATIONS = 6 };

/* A component is its weight, the log determinant of its Cholesky factor, its mean, that factor and
 * the factor's inverse. The first component of weight 0 ends the mixture. */
enum { WEIGHT, LOG_DETERMINANT, HEADER };

int student_mixture_max_fitted(int size) {
    return size > 0 && size <= MAX_SIZE_TO_SPLIT ? MAX_COMPONENTS : 1;
}

static size_t component_length(int size) {
    return HEADER + (size_t)size * (size_t)(1 + 2 * size);
}

size_t student_mixture_length(StudentMixture mixture) {
    return (size_t)mixture.capacity * component_length(mixture.size);
}

StudentMixture student_mixture_create(Memory *memory, int size, int capacity) {
    return (StudentMixture){size, capacity, 6 + size,
                            HOST_ARRAY(memory, double, capacity, component_length(size))};
}

static double *component_of(StudentMixture mixture, int index) {
    return NK_ROW(mixture.values, index, component_length(mixture.size));
}

int student_mixture_count(StudentMixture mixture) {
    int count = 0;
    while (count < mixture.capacity && component_of(mixture, count)[WEIGHT] > 0)
        count++;
    return count;
}

static void invert_factor(int size, const double *factor, double *inverse) {
    clear_doubles(inverse, (size_t)size * (size_t)size);
    for (int i = 0; i < size; i++) {
        double *row = NK_ROW(inverse, i, size);
        row[i] = 1;
        for (int k = 0; k < i; k++)
            add_doubles(row, -NK_CELL(factor, i, size, k), NK_ROW(inverse, k, size), (size_t)k + 1);
        scale_doubles(row, 1 / NK_CELL(factor, i, size, i), (size_t)i + 1);
    }
}

/* Replaces a component's scale matrix by its Cholesky factor, and sets what follows from that. */
static void factorise(int size, double *component) {
    double *factor = component + HEADER + size;
    component[LOG_DETERMINANT] = covariance_factorise(size, factor);
    invert_factor(size, factor, NK_ROW(factor, size, size));
}

void student_mixture_clear(StudentMixture mixture) {
    for (int i = student_mixture_count(mixture) - 1; i >= 0; i--)
        component_of(mixture, i)[WEIGHT] = 0;
}

void student_mixture_inflate(StudentMixture mixture, double factor) {
    size_t cells = (size_t)mixture.size * (size_t)mixture.size;
    for (int i = 0; i < student_mixture_count(mixture); i++) {
        double *component = component_of(mixture, i);
        component[LOG_DETERMINANT] += mixture.size * log(factor);
        scale_doubles(component + HEADER + mixture.size, factor, cells);
        scale_doubles(component + HEADER + mixture.size + cells, 1 / factor, cells);
    }
}

/* Returns the new component, of which only the weight is set, or NULL if the mixture is full. */
static double *append(StudentMixture mixture) {
    int count = student_mixture_count(mixture);
    if (count == mixture.capacity)
        return NULL;
    for (int i = 0; i < count; i++)
        component_of(mixture, i)[WEIGHT] *= count / (count + 1.0);
    component_of(mixture, count)[WEIGHT] = 1 / (count + 1.0);
    return component_of(mixture, count);
}

void student_mixture_add(StudentMixture mixture, const double *mean, const double *scale_matrix) {
    size_t size = (size_t)mixture.size;
    double *component = append(mixture);
    if (!component)
        return;
    copy_doubles(component + HEADER, mean, size);
    copy_doubles(component + HEADER + size, scale_matrix, size * size);
    factorise(mixture.size, component);
}

void student_mixture_add_from(StudentMixture mixture, StudentMixture source, int index) {
    double *component = append(mixture);
    if (component)
        copy_doubles(component + LOG_DETERMINANT, component_of(source, index) + LOG_DETERMINANT,
                     component_length(mixture.size) - LOG_DETERMINANT);
}

/* The M step. Returns false if the sample is too small for a dense covariance, and so has been
 * given a diagonal one. */
static bool fit_component(LaneSample sample, double *component) {
    int size = sample.size;
    double *factor = component + HEADER + size;
    SampleWeight weight = lane_sample_weight(sample);
    bool dense = supports_dense_covariance(weight.ess, size);
    lane_sample_moments(sample, component + HEADER, factor);
    for (int i = 0; !dense && i < size; i++)
        clear_doubles(NK_ROW(factor, i, size), (size_t)i);
    component[WEIGHT] = weight.total;
    factorise(size, component);
    return dense;
}

NESTOR_INLINE Lanes squared_distance(int size, const double *component, const Lanes *point,
                                     Lanes *scratch) {
    const double *mean = component + HEADER;
    for (int i = 0; i < size; i++) {
        EACH_LANE(lane) {
            scratch[i].at[lane] = point[i].at[lane] - mean[i];
        }
    }
    lanes_multiply(size, NK_ROW(mean, 1 + size, size), scratch, scratch + size);
    return lanes_dot(size, scratch + size, scratch + size);
}

NESTOR_INLINE double log_add_exp(double a, double b) {
    double max = a > b ? a : b;
    return max + nestor_log(1 + nestor_exp_weight(max > -INFINITY ? -fabs(a - b) : 0));
}

typedef struct {
    LaneSample sample; /* with the weights of the component that is to be split */
    double *child[2];
    Lanes *weight[2]; /* [groups] each child's part of the sample's weights */
    Lanes *scratch;
} Split;

/* The E step. Returns the weighted log likelihood of the two children, up to a constant. */
CPU_DISPATCH static double assign_weights(const Split *split) {
    int size = split->sample.size;
    double log_constant[2];
    for (int i = 0; i < 2; i++)
        log_constant[i] =
            log(split->child[i][WEIGHT] / (split->child[0][WEIGHT] + split->child[1][WEIGHT])) -
            split->child[i][LOG_DETERMINANT];
    double sum = 0;
    for (int group = 0; group < split->sample.groups; group++) {
        const Lanes *point = NK_ROW(split->sample.point, group, size);
        Lanes first = squared_distance(size, split->child[0], point, split->scratch);
        Lanes second = squared_distance(size, split->child[1], point, split->scratch);
        NK_SIMD_SUM (lane, NK_VECTOR, sum) {
            double weight = split->sample.weight[group].at[lane];
            double log_first = log_constant[0] - 0.5 * first.at[lane];
            double log_total = log_add_exp(log_first, log_constant[1] - 0.5 * second.at[lane]);
            double responsibility = nestor_min(nestor_exp_weight(log_first - log_total), 1);
            split->weight[0][group].at[lane] = weight * responsibility;
            split->weight[1][group].at[lane] = weight * (1 - responsibility);
            sum += weight > 0 ? weight * log_total : 0;
        }
    }
    return sum;
}

static bool fit_children(const Split *split) {
    bool supported = true;
    for (int i = 0; i < 2 && supported; i++) {
        LaneSample child_sample = split->sample;
        child_sample.weight = split->weight[i];
        supported = lane_sample_weight(child_sample).total > 0 &&
                    fit_component(child_sample, split->child[i]);
    }
    return supported;
}

/* Fits a child to each side of a threshold in one coordinate. The threshold is refined by 2-means.
 * Returns whether both sides support a dense covariance. */
CPU_DISPATCH static bool split_on_coordinate(const Split *split, int coordinate, double threshold) {
    for (int iteration = 0; iteration < 4; iteration++) {
        double low = 0;
        double high = 0;
        double low_weight = 0;
        double high_weight = 0;
        for (int group = 0; group < split->sample.groups; group++) {
            const Lanes *value =
                NK_ROW(split->sample.point, group, split->sample.size) + coordinate;
            NK_SIMD_SUM (lane, NK_VECTOR, low, high, low_weight, high_weight) {
                double weight = split->sample.weight[group].at[lane];
                double below = value->at[lane] < threshold ? weight : 0;
                split->weight[0][group].at[lane] = below;
                split->weight[1][group].at[lane] = weight - below;
                low += below * value->at[lane];
                high += (weight - below) * value->at[lane];
                low_weight += below;
                high_weight += weight - below;
            }
        }
        threshold = 0.5 * (low / low_weight + high / high_weight);
    }
    return fit_children(split);
}

/* Returns whether the Bayesian information criterion prefers the two children to their parent. */
static bool try_split(const Split *split, const double *parent) {
    int size = split->sample.size;
    int best = -1;
    double best_log_likelihood = -INFINITY;
    for (int i = 0; i < size; i++) {
        double log_likelihood =
            split_on_coordinate(split, i, parent[HEADER + i]) ? assign_weights(split) : -INFINITY;
        best = log_likelihood > best_log_likelihood ? i : best;
        best_log_likelihood = fmax(log_likelihood, best_log_likelihood);
    }
    if (best < 0)
        return false;
    split_on_coordinate(split, best, parent[HEADER + best]);
    for (int i = 0; i < EM_ITERATIONS; i++) {
        assign_weights(split);
        if (!fit_children(split))
            return false;
    }
    SampleWeight weight = lane_sample_weight(split->sample);
    double gain = assign_weights(split) / weight.total + parent[LOG_DETERMINANT] + 0.5 * size;
    return gain * weight.ess > 0.25 * (size + 1) * (size + 2) * log(weight.ess);
}

void student_mixture_fit(StudentMixture mixture, LaneSample sample) {
    SCOPED_ARENA(arena);
    int capacity = student_mixture_max_fitted(mixture.size);
    size_t length = component_length(mixture.size);
    /* Each component's weights, and then those of the two children of a split. */
    Lanes *weight = ARENA_NEW(&arena, Lanes, (capacity + 2) * sample.groups);
    double *children = ARENA_NEW(&arena, double, capacity > 1 ? 2 * length : 0);
    Split split = {
        sample,
        {children, children + (capacity > 1 ? length : 0)},
        {NK_ROW(weight, capacity, sample.groups), NK_ROW(weight, capacity + 1, sample.groups)},
        ARENA_NEW(&arena, Lanes, 2 * mixture.size)};
    student_mixture_clear(mixture);
    fit_component(sample, mixture.values);
    lanes_copy(sample.groups, sample.weight, weight);
    bool is_leaf[MAX_COMPONENTS] = {false}; /* a split has been tried and rejected */
    int count = 1;
    for (int k = 0, untried = 1; untried > 0 && count < capacity; k = (k + 1) % count) {
        if (is_leaf[k])
            continue;
        split.sample.weight = NK_ROW(weight, k, sample.groups);
        is_leaf[k] = !try_split(&split, component_of(mixture, k));
        untried += is_leaf[k] ? -1 : 1;
        for (int i = 0; !is_leaf[k] && i < 2; i++) {
            int index = i == 0 ? k : count++;
            copy_doubles(component_of(mixture, index), split.child[i], length);
            lanes_copy(sample.groups, split.weight[i], NK_ROW(weight, index, sample.groups));
        }
    }
    double total = 0;
    for (int i = 0; i < count; i++)
        total += component_of(mixture, i)[WEIGHT];
    for (int i = 0; i < count; i++)
        component_of(mixture, i)[WEIGHT] /= total;
}

CPU_DISPATCH void student_mixture_draw(StudentMixture mixture, NestorStream *stream, Lanes *point,
                                       Lanes *scratch) {
    int size = mixture.size;
    double shape = 0.5 * mixture.dof;
    Lanes choice = lanes_uniform(stream);
    Lanes scale;
    for (int lane = 0; lane < NK_VECTOR; lane++)
        scale.at[lane] = sqrt(shape / nestor_random_standard_gamma(stream, shape));
    lanes_normal(size, stream, scratch);
    for (int k = 0, count = student_mixture_count(mixture); k < count; k++) {
        const double *component = component_of(mixture, k);
        lanes_multiply(size, component + HEADER + size, scratch, scratch + size);
        for (int i = 0; i < size; i++) {
            EACH_LANE(lane) {
                scratch[size + i].at[lane] =
                    component[HEADER + i] + scale.at[lane] * scratch[size + i].at[lane];
            }
        }
        /* A lane keeps the last component at which its `choice` is still positive. */
        lanes_copy_if(size, &choice, scratch + size, point);
        EACH_LANE(lane) {
            choice.at[lane] -= component[WEIGHT];
        }
    }
}

CPU_DISPATCH Lanes student_mixture_log_density(StudentMixture mixture, const Lanes *point,
                                               Lanes *scratch) {
    int size = mixture.size;
    double dof = mixture.dof;
    double constant = nestor_log_gamma(0.5 * (dof + size)) - nestor_log_gamma(0.5 * dof) -
                      0.5 * size * log(dof * M_PI);
    Lanes sum = lanes_of(-INFINITY);
    for (int k = 0, count = student_mixture_count(mixture); k < count; k++) {
        const double *component = component_of(mixture, k);
        double log_constant = constant + log(component[WEIGHT]) - component[LOG_DETERMINANT];
        Lanes distance = squared_distance(size, component, point, scratch);
        EACH_LANE(lane) {
            sum.at[lane] = log_add_exp(sum.at[lane],
                                       log_constant - 0.5 * (dof + size) *
                                                          nestor_log(1 + distance.at[lane] / dof));
        }
    }
    return sum;
}
