#include "pde/polynomial.h"

#include "base/cpu_dispatch.h"
#include "base/doubles.h"
#include "kernel/lanes.h"

/* The matrix couples a node to its neighbours in the nine grid lines through and around it. */
enum { MAX_FIELDS = 8, LINES = 9, MAX_DIAGONALS = LINES * (4 * MAX_FIELDS - 1) };
/* Marks an entry of a one-sided difference that lies on no diagonal. It must be zero. */
enum { NO_DIAGONAL = UINT16_MAX };
enum { STRIP = 16, MAX_DEGREE = 2000 };

/* The matrix is D (I - G). */
typedef struct {
    double *diagonal[MAX_DIAGONALS]; /* padded; the middle one is 1 / D, and the others are G */
    int count, used[MAX_DIAGONALS];  /* the diagonals of G that are not zero */
    double radius;                   /* a bound on G's spectral radius */
    int degree;
} Slot;

struct Polynomial {
    Arena *arena;
    const Jacobian *jacobian;
    const Mesh *mesh;
    int diagonals, offset[MAX_DIAGONALS];
    uint16_t *diagonal_of; /* [entries] */
    Slot *slot;
    double *rhs, *latest, *earlier; /* padded */
    double *noise, *trial[2];       /* [size] */
};

/* A padded array, with a margin for a pass to overrun at both ends. */
static double *allocate_padded(const Polynomial *polynomial) {
    return ARENA_NEW(polynomial->arena, double, polynomial->mesh->padded_size + 3 * STRIP) + STRIP;
}

static void number_diagonals(Polynomial *polynomial) {
    const Jacobian *jacobian = polynomial->jacobian;
    const Mesh *mesh = polynomial->mesh;
    const int *stride = mesh->patch.stride;
    int radius = 2 * mesh->fields - 1;
    int width = 2 * radius + 1;
    polynomial->diagonals = LINES * width;
    for (int i = 0; i < polynomial->diagonals; i++)
        polynomial->offset[i] =
            i % width - radius + (i / width % 3 - 1) * stride[1] + (i / width / 3 - 1) * stride[2];
    for (int i = 0; i < jacobian->entries; i++) {
        int row_node[NK_AXES];
        int column_node[NK_AXES];
        mesh_node_at(mesh, mesh->padded_index[jacobian->row[i]], row_node);
        mesh_node_at(mesh, jacobian->padded_column[i], column_node);
        if (abs(column_node[0] - row_node[0]) > 1 || abs(column_node[1] - row_node[1]) > 1 ||
            abs(column_node[2] - row_node[2]) > 1) {
            polynomial->diagonal_of[i] = NO_DIAGONAL;
            continue;
        }
        int middle =
            (column_node[1] - row_node[1] + 1 + 3 * (column_node[2] - row_node[2] + 1)) * width +
            radius;
        polynomial->diagonal_of[i] =
            (uint16_t)(middle + jacobian->padded_column[i] - mesh->padded_index[jacobian->row[i]] -
                       polynomial->offset[middle]);
    }
}

Polynomial *polynomial_create(Arena *arena, const Jacobian *jacobian, int slots) {
    const Mesh *mesh = jacobian->equation->mesh;
    if (mesh->fields > MAX_FIELDS)
        return NULL;
    Polynomial *polynomial = ARENA_NEW(arena, Polynomial, 1);
    *polynomial = (Polynomial){
        arena,
        jacobian,
        mesh,
        .diagonal_of = ARENA_NEW(arena, uint16_t, jacobian->entries),
        .slot = ARENA_NEW(arena, Slot, slots),
        .noise = ARENA_NEW(arena, double, mesh->size),
        .trial = {ARENA_NEW(arena, double, mesh->size), ARENA_NEW(arena, double, mesh->size)}};
    polynomial->rhs = allocate_padded(polynomial);
    polynomial->latest = allocate_padded(polynomial);
    polynomial->earlier = allocate_padded(polynomial);
    number_diagonals(polynomial);
    mesh_noise(mesh, polynomial->noise);
    return polynomial;
}

/* out = out_weight out + rhs_weight rhs + weight G in, or with G's transpose. */
typedef struct {
    const double *rhs, *in;
    double *out;
    double out_weight, rhs_weight, weight;
} Pass;

/* A pass runs straight through the ghosts, and invalidates one layer of them. So two passes can
 * follow one halo exchange. */
CPU_DISPATCH static void apply_pass(const Polynomial *polynomial, const Slot *slot, bool transposed,
                                    Pass pass) {
    const Mesh *mesh = polynomial->mesh;
    const double *factor[MAX_DIAGONALS];
    const double *value[MAX_DIAGONALS];
    int count = slot->count;
    for (int d = 0; d < count; d++) {
        int offset = polynomial->offset[slot->used[d]];
        factor[d] = slot->diagonal[slot->used[d]] - (transposed ? offset : 0);
        value[d] = pass.in + (transposed ? -offset : offset);
    }
    int layer = mesh->patch.origin / NK_PADDING;
    for (int i = layer; i < mesh->padded_size - layer; i += STRIP) {
        double sum[STRIP];
#pragma GCC unroll 16
        for (int j = 0; j < STRIP; j++)
            sum[j] = 0;
        for (int d = 0; d < count; d++) {
#pragma GCC unroll 16
            for (int j = 0; j < STRIP; j++)
                sum[j] += factor[d][i + j] * value[d][i + j];
        }
        NK_SIMD (j, STRIP)
            pass.out[i + j] = (pass.out_weight != 0 ? pass.out_weight * pass.out[i + j] : 0) +
                              pass.rhs_weight * pass.rhs[i + j] + pass.weight * sum[j];
    }
}

typedef enum { UNSCALED, TIMES_DIAGONAL, OVER_DIAGONAL } Scaling;

/* Copies between unknowns and a padded array, in either direction. */
CPU_DISPATCH static void copy_lines(const Polynomial *polynomial, const Slot *slot, Scaling scaling,
                                    bool to_padded, const double *from, double *to) {
    const Mesh *mesh = polynomial->mesh;
    int length = mesh->patch.count[0] * mesh->fields;
    for (int first = 0; first < mesh->size; first += length) {
        const double *inverse =
            slot->diagonal[polynomial->diagonals / 2] + mesh->padded_index[first];
        const double *source = from + (to_padded ? first : mesh->padded_index[first]);
        double *target = to + (to_padded ? mesh->padded_index[first] : first);
        if (scaling == UNSCALED)
            copy_doubles(target, source, (size_t)length);
        for (int i = 0; scaling == OVER_DIAGONAL && i < length; i++)
            target[i] = source[i] * inverse[i];
        for (int i = 0; scaling == TIMES_DIAGONAL && i < length; i++)
            target[i] = source[i] / inverse[i];
    }
}

void polynomial_multiply(const Polynomial *polynomial, int slot, bool transposed, const double *in,
                         double *out) {
    const Slot *matrix = &polynomial->slot[slot];
    copy_lines(polynomial, matrix, transposed ? TIMES_DIAGONAL : UNSCALED, true, in,
               polynomial->rhs);
    mesh_update_ghosts(polynomial->mesh, polynomial->rhs);
    apply_pass(polynomial, matrix, transposed,
               (Pass){polynomial->rhs, polynomial->rhs, polynomial->latest, 0, 1, -1});
    copy_lines(polynomial, matrix, transposed ? UNSCALED : TIMES_DIAGONAL, false,
               polynomial->latest, out);
}

/* The semi-iteration's first two iterates are 0 and the right-hand side. */
void polynomial_solve(const Polynomial *polynomial, int slot, bool transposed, const double *in,
                      double *out) {
    const Slot *matrix = &polynomial->slot[slot];
    double *buffer[] = {polynomial->latest, polynomial->earlier};
    double *latest = polynomial->rhs;
    double weight = 2;
    copy_lines(polynomial, matrix, transposed ? UNSCALED : OVER_DIAGONAL, true, in,
               polynomial->rhs);
    for (int k = 1; k < matrix->degree; k++) {
        weight = 1 / (1 - matrix->radius * matrix->radius * weight / 4);
        if (k % NK_PADDING == 1)
            mesh_update_ghosts(polynomial->mesh, latest);
        apply_pass(polynomial, matrix, transposed,
                   (Pass){polynomial->rhs, latest, buffer[k % 2], k > 2 ? 1 - weight : 0,
                          k == 2 ? 1 : weight, weight});
        latest = buffer[k % 2];
    }
    copy_lines(polynomial, matrix, transposed ? OVER_DIAGONAL : UNSCALED, false, latest, out);
}

/* Returns Gershgorin's bound on G's spectral radius, and marks the diagonals that are not zero. */
static double bound_radius(const Polynomial *polynomial, const double *matrix, double *occupied) {
    const Jacobian *jacobian = polynomial->jacobian;
    int middle = polynomial->diagonals / 2;
    clear_doubles(occupied, (size_t)polynomial->diagonals);
    for (int row = 0; row < polynomial->mesh->size; row++) {
        double diagonal = 0;
        double off_diagonal = 0;
        for (int i = jacobian->row_start[row]; i < jacobian->row_start[row + 1]; i++) {
            if (polynomial->diagonal_of[i] == middle)
                diagonal = matrix[i];
            else if (matrix[i] != 0 && polynomial->diagonal_of[i] == NO_DIAGONAL)
                off_diagonal = INFINITY;
            else if (matrix[i] != 0)
                off_diagonal += occupied[polynomial->diagonal_of[i]] = fabs(matrix[i]);
        }
        occupied[middle] =
            nestor_max(occupied[middle], off_diagonal < diagonal ? off_diagonal / diagonal : 1);
    }
    mesh_max(polynomial->mesh, occupied, polynomial->diagonals);
    return occupied[middle];
}

static void store(const Polynomial *polynomial, Slot *slot, const double *matrix,
                  const double *occupied) {
    const Jacobian *jacobian = polynomial->jacobian;
    const Mesh *mesh = polynomial->mesh;
    int middle = polynomial->diagonals / 2;
    slot->count = 0;
    for (int d = 0; d < polynomial->diagonals; d++) {
        if (!slot->diagonal[d] && (occupied[d] > 0 || d == middle))
            slot->diagonal[d] = allocate_padded(polynomial);
        if (occupied[d] > 0 && d != middle)
            slot->used[slot->count++] = d;
    }
    for (int i = 0; i < jacobian->entries; i++)
        if (polynomial->diagonal_of[i] == middle)
            slot->diagonal[middle][jacobian->padded_column[i]] = 1 / matrix[i];
    for (int i = 0; i < jacobian->entries; i++) {
        int d = polynomial->diagonal_of[i];
        int index = mesh->padded_index[jacobian->row[i]];
        if (d != middle && d != NO_DIAGONAL && slot->diagonal[d])
            slot->diagonal[d][index] = -matrix[i] * slot->diagonal[middle][index];
    }
    for (int d = 0; d < slot->count; d++)
        mesh_update_ghosts(mesh, slot->diagonal[slot->used[d]]);
}

/* The degree assumes real eigenvalues, which advection or waves would violate. So the polynomial is
 * tested on a random vector. */
static bool passes_trial(const Polynomial *polynomial, int slot, double tolerance) {
    double square[2] = {0};
    polynomial_solve(polynomial, slot, false, polynomial->noise, polynomial->trial[0]);
    polynomial_multiply(polynomial, slot, false, polynomial->trial[0], polynomial->trial[1]);
    for (int i = 0; i < polynomial->mesh->size; i++) {
        double residual = polynomial->trial[1][i] - polynomial->noise[i];
        square[0] += residual * residual;
        square[1] += polynomial->noise[i] * polynomial->noise[i];
    }
    mesh_sum(polynomial->mesh, square, 2);
    return square[0] <= 4 * tolerance * tolerance * square[1];
}

bool polynomial_set(Polynomial *polynomial, int slot, const double *matrix, double tolerance) {
    double occupied[MAX_DIAGONALS];
    Slot *stored = &polynomial->slot[slot];
    stored->radius = bound_radius(polynomial, matrix, occupied);
    double degree = ceil(acosh(1 / tolerance) / acosh(1 / stored->radius));
    if (!(degree <= MAX_DEGREE))
        return false;
    stored->degree = (int)degree;
    store(polynomial, stored, matrix, occupied);
    return passes_trial(polynomial, slot, tolerance);
}
