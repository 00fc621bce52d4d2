/* The forward and reverse sweeps over a tape. The weight of each time's term is known beforehand,
 * so its temporary instructions are reversed at once, while they are in cache. The persistent ones
 * are reversed at the end. */
#include "autodiff/tape.h"

#include <nestor/detail/words.h>

/* Runs a statement in each lane, with the operands' values in a, b and c, and the result's in y. */
#define WITH_OPERANDS(statement)                                                                   \
    EACH_LANE(lane) {                                                                              \
        NESTOR_UNUSED double a = slot[op->operand[0]].value.at[lane];                              \
        NESTOR_UNUSED double b = slot[op->operand[1]].value.at[lane];                              \
        NESTOR_UNUSED double c = slot[op->operand[2]].value.at[lane];                              \
        NESTOR_UNUSED double y = result->value.at[lane];                                           \
        statement;                                                                                 \
    }

/* Keeps two partial sums, to hide the latency of the multiply-adds. */
NESTOR_INLINE void linear_combination(const AdTape *tape, const AdInstruction *op, AdSlot *slot) {
    const AdTerm *term = tape->term + op->operand[0];
    const AdTerm *end = term + op->operand[1];
    Lanes even = lanes_of(op->number);
    Lanes odd = lanes_of(0);
    for (; term + 1 < end; term += 2) {
        EACH_LANE(lane) {
            even.at[lane] += term[0].coefficient * slot[term[0].slot].value.at[lane];
            odd.at[lane] += term[1].coefficient * slot[term[1].slot].value.at[lane];
        }
    }
    if (term < end) {
        EACH_LANE(lane) {
            even.at[lane] += term->coefficient * slot[term->slot].value.at[lane];
        }
    }
    EACH_LANE(lane) {
        slot[op->result].value.at[lane] = even.at[lane] + odd.at[lane];
    }
}

// NOLINTBEGIN(bugprone-branch-clone): clang-tidy takes all loops under `omp simd` for the same
NESTOR_INLINE void forward(const AdTape *tape, const AdInstruction *op, AdSlot *slot) {
    AdSlot *result = slot + op->result;
    const double datum = op->number;
    EACH_LANE(lane) {
        result->adjoint.at[lane] = 0;
    }
    switch ((int)op->operation) {
#define FORWARD(name, expression, ...)                                                             \
    case AD_##name:                                                                                \
        WITH_OPERANDS(result->value.at[lane] = (expression))                                       \
        break;
#define FORWARD_DENSITY(family, ...)                                                               \
    FORWARD(log_density + NESTOR_##family,                                                         \
            nestor_log_density(nestor_distribution(NESTOR_##family, a, b, c), datum))
        AD_UNARY_OPERATIONS(FORWARD)
        AD_BINARY_OPERATIONS(FORWARD)
        NESTOR_SCORED_FAMILIES(FORWARD_DENSITY)
    default:
        linear_combination(tape, op, slot);
    }
}

/* The branch that a `select` did not take has an adjoint of 0, and its derivative may be NaN. */
NESTOR_INLINE void add_adjoint(const AdSlot *result, AdSlot *operand, int lane, double derivative) {
    double adjoint = result->adjoint.at[lane];
    operand->adjoint.at[lane] += adjoint != 0 ? adjoint * derivative : 0;
}

#define ADD_ADJOINT(index, derivative)                                                             \
    add_adjoint(result, slot + op->operand[index], lane, derivative)

NESTOR_INLINE void reverse_density(const AdInstruction *op, AdSlot *slot) {
    const AdSlot *result = slot + op->result;
    const double datum = op->number;
    switch ((int)op->operation) {
#define PARTIALS(name, arity) nestor_##name##_partials(NESTOR_FIRST_##arity(a, b, c), datum, y)
#define REVERSE_DENSITY(family, name, arity, ...)                                                  \
    case AD_log_density + NESTOR_##family:                                                         \
        if (op->varies[0])                                                                         \
            WITH_OPERANDS(ADD_ADJOINT(0, PARTIALS(name, arity).a))                                 \
        if (op->varies[1])                                                                         \
            WITH_OPERANDS(ADD_ADJOINT(1, PARTIALS(name, arity).b))                                 \
        if (op->varies[2])                                                                         \
            WITH_OPERANDS(ADD_ADJOINT(2, PARTIALS(name, arity).c))                                 \
        break;
        NESTOR_SCORED_FAMILIES(REVERSE_DENSITY)
    default:
        break;
    }
}

NESTOR_INLINE void reverse(const AdTape *tape, const AdInstruction *op, AdSlot *slot) {
    const AdSlot *result = slot + op->result;
    switch ((int)op->operation) {
#define REVERSE_UNARY(name, value, dy_da)                                                          \
    case AD_##name:                                                                                \
        WITH_OPERANDS(ADD_ADJOINT(0, dy_da))                                                       \
        break;
#define REVERSE_BINARY(name, value, dy_da, dy_db)                                                  \
    case AD_##name:                                                                                \
        WITH_OPERANDS(ADD_ADJOINT(0, dy_da))                                                       \
        if (op->varies[1])                                                                         \
            WITH_OPERANDS(ADD_ADJOINT(1, dy_db))                                                   \
        break;
        AD_UNARY_OPERATIONS(REVERSE_UNARY)
        AD_BINARY_OPERATIONS(REVERSE_BINARY)
    default: {
        const Lanes adjoint = result->adjoint;
        const AdTerm *term = tape->term + op->operand[0];
        for (const AdTerm *end = term + op->operand[1]; term < end; term++) {
            const double coefficient = term->coefficient;
            AdSlot *operand = slot + term->slot;
            EACH_LANE(lane) {
                operand->adjoint.at[lane] += coefficient * adjoint.at[lane];
            }
        }
    }
    }
}

// NOLINTEND(bugprone-branch-clone)

CPU_DISPATCH static void forward_sweep(const AdTape *tape, int first, int end, AdSlot *slot) {
    for (int i = first; i < end; i++)
        forward(tape, tape->instruction + i, slot);
}

/* With `persistent`, reverses the entries [first, end) of tape->persistent. Otherwise reverses the
 * temporary instructions among [first, end). */
CPU_DISPATCH static void reverse_sweep(const AdTape *tape, int first, int end, bool persistent,
                                       AdSlot *slot) {
    for (int i = end - 1; i >= first; i--) {
        const AdInstruction *op = tape->instruction + (persistent ? tape->persistent[i] : i);
        if (op->persistent == persistent && op->operation >= AD_log_density)
            reverse_density(op, slot);
        else if (op->persistent == persistent)
            reverse(tape, op, slot);
    }
}

enum { SLOT_STRIDE = sizeof(AdSlot) / sizeof(Lanes) };

CPU_DISPATCH static void forward_predictors(const AdTape *tape, int count, AdSlot *slot) {
    AdSlot *predictor = slot + tape->unknowns;
    for (int i = 0; i < count; i++)
        predictor[i].value = predictor[i].adjoint = lanes_of(0);
    lanes_add_product((LaneMatrix){tape->design, count, tape->unknowns, (size_t)tape->unknowns, 1},
                      &slot->value, &predictor->value, SLOT_STRIDE);
}

/* Works in chunks that stay in cache. */
static void reverse_predictors(const AdTape *tape, int count, AdSlot *slot) {
    enum { CHUNK = 64 };
    for (int chunk = 0; chunk * CHUNK < count; chunk++) {
        NkRange range = nk_subrange(chunk, CHUNK, count);
        lanes_add_product((LaneMatrix){NK_ROW(tape->design, range.first, tape->unknowns),
                                       tape->unknowns, range.count, 1, (size_t)tape->unknowns},
                          &slot[tape->unknowns + range.first].adjoint, &slot->adjoint, SLOT_STRIDE);
    }
}

CPU_DISPATCH LogLikelihoods ad_tape_run(const AdTape *tape, Tempering tempering, bool gradient,
                                        AdSlot *slot) {
    LogLikelihoods sums = {lanes_of(0), lanes_of(0)};
    for (int i = 0; i < tape->unknowns; i++)
        slot[i].adjoint = lanes_of(0);
    int predictors = tempering.times > 0 ? tape->predictor_end[tempering.times - 1] : 0;
    forward_predictors(tape, predictors, slot);
    for (int time_index = 0, first = 0; time_index < tempering.times;
         first = tape->instruction_end[time_index++]) {
        int end = tape->instruction_end[time_index];
        bool untempered = time_index < tempering.untempered_times;
        Lanes *sum = untempered ? &sums.untempered : &sums.tempered;
        AdSlot *term = slot + tape->instruction[end - 1].result;
        forward_sweep(tape, first, end, slot);
        EACH_LANE(lane) {
            sum->at[lane] += term->value.at[lane];
            term->adjoint.at[lane] = untempered ? 1 : tempering.exponent;
        }
        if (gradient)
            reverse_sweep(tape, first, end, false, slot);
    }
    if (gradient && tempering.times > 0) {
        reverse_sweep(tape, 0, tape->persistent_end[tempering.times - 1], true, slot);
        reverse_predictors(tape, predictors, slot);
    }
    EACH_LANE(lane) {
        double untempered = sums.untempered.at[lane];
        double tempered = sums.tempered.at[lane];
        sums.untempered.at[lane] = untempered < INFINITY ? untempered : -INFINITY;
        sums.tempered.at[lane] = untempered + tempered < INFINITY ? tempered : -INFINITY;
    }
    return sums;
}
