/* The forward and reverse sweeps over a tape. The weight of each time's term is known beforehand,
 * so its temporary instructions are reversed at once, while they are in cache. The persistent ones
 * are reversed at the end. */
#include "autodiff/derivatives.h"
#include "autodiff/tape.h"

#include <nestor/detail/words.h>

/* Runs a statement in each lane, with the operands' values in a, b and c, and the result's in y. */
#define WITH_OPERANDS(statement)                                                                   \
    EACH_LANE(lane) {                                                                              \
        NESTOR_UNUSED double a = slot[own->operand[0]].value.at[lane];                             \
        NESTOR_UNUSED double b = slot[own->operand[1]].value.at[lane];                             \
        NESTOR_UNUSED double c = slot[own->operand[2]].value.at[lane];                             \
        NESTOR_UNUSED double y = result->value.at[lane];                                           \
        statement;                                                                                 \
    }

/* Keeps two partial sums, to hide the latency of the multiply-adds. */
NESTOR_INLINE void combine(const AdTape *tape, const AdInstruction *own, AdSlot *slot) {
    const AdTerm *term = tape->term + own->operand[0];
    const AdTerm *end = term + own->operand[1];
    Lanes even = lanes_of(own->number);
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
        slot[own->result].value.at[lane] = even.at[lane] + odd.at[lane];
    }
}

// NOLINTBEGIN(bugprone-branch-clone): clang-tidy takes all loops under `omp simd` for the same
NESTOR_INLINE void forward(const AdTape *tape, const AdInstruction *own, AdSlot *slot) {
    AdSlot *result = slot + own->result;
    const double datum = own->number;
    EACH_LANE(lane) {
        result->adjoint.at[lane] = 0;
    }
    switch ((int)own->operation) {
#define FORWARD(name, expression, ...)                                                             \
    case AD_##name:                                                                                \
        WITH_OPERANDS(result->value.at[lane] = (expression))                                       \
        break;
#define FORWARD_DENSITY(family)                                                                    \
    FORWARD(log_density + NESTOR_##family,                                                         \
            nestor_log_density(nestor_distribution(NESTOR_##family, a, b, c), datum))
        AD_UNARY_OPERATIONS(FORWARD)
        AD_BINARY_OPERATIONS(FORWARD)
        AD_FAMILIES(FORWARD_DENSITY)
    default:
        combine(tape, own, slot);
    }
}

/* The branch that a `select` did not take has an adjoint of 0, and its derivative may be NaN. */
NESTOR_INLINE void pass_back(const AdSlot *result, AdSlot *operand, int lane, double derivative) {
    double adjoint = result->adjoint.at[lane];
    operand->adjoint.at[lane] += adjoint != 0 ? adjoint * derivative : 0;
}

#define PASS_BACK(index, derivative) pass_back(result, slot + own->operand[index], lane, derivative)

NESTOR_INLINE void reverse_density(const AdInstruction *own, AdSlot *slot) {
    const AdSlot *result = slot + own->result;
    const double datum = own->number;
    switch ((int)own->operation) {
#define DERIVATIVES(family)                                                                        \
    log_density_derivatives(nestor_distribution(NESTOR_##family, a, b, c), datum, y)
#define REVERSE_DENSITY(family)                                                                    \
    case AD_log_density + NESTOR_##family:                                                         \
        if (own->varies[0])                                                                        \
            WITH_OPERANDS(PASS_BACK(0, DERIVATIVES(family).a))                                     \
        if (own->varies[1])                                                                        \
            WITH_OPERANDS(PASS_BACK(1, DERIVATIVES(family).b))                                     \
        if (own->varies[2])                                                                        \
            WITH_OPERANDS(PASS_BACK(2, DERIVATIVES(family).c))                                     \
        break;
        AD_FAMILIES(REVERSE_DENSITY)
    default:
        break;
    }
}

NESTOR_INLINE void reverse(const AdTape *tape, const AdInstruction *own, AdSlot *slot) {
    const AdSlot *result = slot + own->result;
    switch ((int)own->operation) {
#define REVERSE_UNARY(name, value, by_a)                                                           \
    case AD_##name:                                                                                \
        WITH_OPERANDS(PASS_BACK(0, by_a))                                                          \
        break;
#define REVERSE_BINARY(name, value, by_a, by_b)                                                    \
    case AD_##name:                                                                                \
        WITH_OPERANDS(PASS_BACK(0, by_a))                                                          \
        if (own->varies[1])                                                                        \
            WITH_OPERANDS(PASS_BACK(1, by_b))                                                      \
        break;
        AD_UNARY_OPERATIONS(REVERSE_UNARY)
        AD_BINARY_OPERATIONS(REVERSE_BINARY)
    default: {
        const Lanes adjoint = result->adjoint;
        const AdTerm *term = tape->term + own->operand[0];
        for (const AdTerm *end = term + own->operand[1]; term < end; term++) {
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

FOR_EVERY_CPU static void forward_over(const AdTape *tape, int first, int end, AdSlot *slot) {
    for (int i = first; i < end; i++)
        forward(tape, tape->instruction + i, slot);
}

/* With `persistent`, reverses the entries [first, end) of tape->persistent. Otherwise reverses the
 * temporary instructions among [first, end). */
FOR_EVERY_CPU static void reverse_over(const AdTape *tape, int first, int end, bool lasting,
                                       AdSlot *slot) {
    for (int i = end - 1; i >= first; i--) {
        const AdInstruction *own = tape->instruction + (lasting ? tape->lasting[i] : i);
        if (own->lasting == lasting && own->operation >= AD_log_density)
            reverse_density(own, slot);
        else if (own->lasting == lasting)
            reverse(tape, own, slot);
    }
}

enum { SLOT_STRIDE = sizeof(AdSlot) / sizeof(Lanes) };

FOR_EVERY_CPU static void forward_predictors(const AdTape *tape, int count, AdSlot *slot) {
    AdSlot *predictor = slot + tape->unknowns;
    for (int i = 0; i < count; i++)
        predictor[i].value = predictor[i].adjoint = lanes_of(0);
    lanes_add_product((LaneMatrix){tape->design, count, tape->unknowns, (size_t)tape->unknowns, 1},
                      &slot->value, &predictor->value, SLOT_STRIDE);
}

/* Works in chunks that stay in cache. */
static void reverse_predictors(const AdTape *tape, int count, AdSlot *slot) {
    enum { PIECE = 64 };
    for (int piece = 0; piece * PIECE < count; piece++) {
        NkRange own = nk_piece(piece, PIECE, count);
        lanes_add_product((LaneMatrix){NK_ROW(tape->design, own.first, tape->unknowns),
                                       tape->unknowns, own.count, 1, (size_t)tape->unknowns},
                          &slot[tape->unknowns + own.first].adjoint, &slot->adjoint, SLOT_STRIDE);
    }
}

FOR_EVERY_CPU LogLikelihoods ad_tape_run(const AdTape *tape, Tempering tempering, bool gradient,
                                         AdSlot *slot) {
    LogLikelihoods sums = {lanes_of(0), lanes_of(0)};
    for (int i = 0; i < tape->unknowns; i++)
        slot[i].adjoint = lanes_of(0);
    int predictors = tempering.rows > 0 ? tape->predictor_end[tempering.rows - 1] : 0;
    forward_predictors(tape, predictors, slot);
    for (int row = 0, first = 0; row < tempering.rows; first = tape->row_end[row++]) {
        int end = tape->row_end[row];
        bool settled = row < tempering.settled_rows;
        Lanes *sum = settled ? &sums.settled : &sums.latest;
        AdSlot *term = slot + tape->instruction[end - 1].result;
        forward_over(tape, first, end, slot);
        EACH_LANE(lane) {
            sum->at[lane] += term->value.at[lane];
            term->adjoint.at[lane] = settled ? 1 : tempering.exponent;
        }
        if (gradient)
            reverse_over(tape, first, end, false, slot);
    }
    if (gradient && tempering.rows > 0) {
        reverse_over(tape, 0, tape->lasting_end[tempering.rows - 1], true, slot);
        reverse_predictors(tape, predictors, slot);
    }
    EACH_LANE(lane) {
        double settled = sums.settled.at[lane];
        double latest = sums.latest.at[lane];
        sums.settled.at[lane] = settled < INFINITY ? settled : -INFINITY;
        sums.latest.at[lane] = settled + latest < INFINITY ? latest : -INFINITY;
    }
    return sums;
}
