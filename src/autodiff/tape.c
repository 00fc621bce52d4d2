/* Compiles a graph to a tape. It drops dead nodes, merges each tree of sums and scalings into one
 * instruction, and reuses slots from one time index to the next, so that a sweep stays in cache. */
#include "autodiff/tape.h"

/* Thresholds for making a sum a linear predictor. A matrix product is about three times as fast for
 * each term, but pays for the zeros too. */
enum { MIN_PREDICTOR_TERMS = 12, MAX_SPARSITY = 3, MAX_PREDICTORS = 1 << 17 };

typedef enum { UNUSED, ROW_ONLY, LASTING } Lifetime;

typedef struct {
    int node;
    double coefficient;
    bool exclusive; /* every node on the path to it has only one use */
} Pending;

/* The compiler works from the last node back, so its lists come out reversed. They name nodes, and
 * assign_slots turns those into slots. */
typedef struct {
    const Graph *graph;
    int *uses;          /* [nodes] */
    Lifetime *lifetime; /* [nodes] */
    Pending *pending;   /* [nodes + 1] */
    int row_start;      /* the first node of the current time index */
    int instructions, terms;
    AdInstruction *instruction;
    AdTerm *term;
} Compiler;

static void count_uses(const Compiler *compiler) {
    const Graph *graph = compiler->graph;
    for (int row = 0; row < graph->rows; row++)
        compiler->uses[graph->log_likelihood[row]]++;
    for (int i = graph->nodes - 1; i >= 0; i--)
        for (int j = 0; compiler->uses[i] > 0 && j < AD_MAX_OPERANDS; j++)
            if (graph->node[i].operand[j] != NO_NODE)
                compiler->uses[graph->node[i].operand[j]]++;
}

static void require(const Compiler *compiler, int node, bool by_lasting) {
    bool lasts = by_lasting || node < compiler->row_start || compiler->lifetime[node] == LASTING;
    compiler->lifetime[node] = lasts ? LASTING : ROW_ONLY;
}

/* Expands a tree of sums and scalings into the terms of `sum`. A sum that other expressions also
 * use is not expanded, so that it is computed once. */
static void flatten(Compiler *compiler, Pending root, AdInstruction *sum) {
    sum->operation = AD_add;
    sum->number = 0;
    sum->operand[0] = compiler->terms;
    compiler->pending[0] = root;
    for (int count = 1; count > 0;) {
        Pending next = compiler->pending[--count];
        const GraphNode *node = &compiler->graph->node[next.node];
        bool scales = node->operation == AD_scale;
        if (node->operation == AD_constant) {
            sum->number += next.coefficient * node->number;
        } else if (scales || (node->operation == AD_add && next.exclusive)) {
            for (int i = 0; i < (scales ? 1 : 2); i++)
                compiler->pending[count++] =
                    (Pending){node->operand[i], next.coefficient * (scales ? node->number : 1),
                              next.exclusive && compiler->uses[node->operand[i]] == 1};
        } else {
            compiler->term[compiler->terms++] = (AdTerm){next.coefficient, next.node};
            require(compiler, next.node, sum->lasting);
        }
    }
    sum->operand[1] = compiler->terms - sum->operand[0];
}

static void emit(Compiler *compiler, int index) {
    const GraphNode *node = &compiler->graph->node[index];
    AdInstruction *own = &compiler->instruction[compiler->instructions++];
    *own = (AdInstruction){node->operation, index, .lasting = compiler->lifetime[index] == LASTING,
                           .number = node->number};
    if (node->operation <= AD_scale) {
        flatten(compiler, (Pending){index, 1, true}, own);
        return;
    }
    for (int i = 0; i < AD_MAX_OPERANDS; i++) {
        own->operand[i] = node->operand[node->operand[i] == NO_NODE ? 0 : i];
        own->varies[i] = compiler->graph->node[own->operand[i]].operation != AD_constant;
        require(compiler, own->operand[i], own->lasting);
    }
}

static void emit_row(Compiler *compiler, int row) {
    const Graph *graph = compiler->graph;
    int result = graph->log_likelihood[row];
    compiler->row_start = row > 0 ? graph->row_end[row - 1] : graph->unknowns;
    AdInstruction *total = &compiler->instruction[compiler->instructions++];
    *total = (AdInstruction){.result = NO_NODE};
    flatten(compiler, (Pending){result, 1, compiler->uses[result] == 1}, total);
    for (int i = graph->row_end[row] - 1; i >= compiler->row_start; i--)
        if (compiler->lifetime[i] != UNUSED)
            emit(compiler, i);
}

static bool has_predictor(const Compiler *compiler, AdInstruction own) {
    int unknowns = compiler->graph->unknowns;
    int count = 0;
    for (int i = 0; own.operation == AD_add && i < own.operand[1]; i++)
        count += compiler->term[own.operand[0] + i].slot < unknowns;
    return count >= MIN_PREDICTOR_TERMS && MAX_SPARSITY * count >= unknowns;
}

typedef struct {
    int terms, predictors;
} Written;

/* Copies an instruction and its terms to the tape, with slots in place of nodes. */
static AdInstruction relocate(const Compiler *compiler, AdInstruction own, const int *slot,
                              const AdTape *tape, Written *written) {
    if (own.operation != AD_add) {
        for (int i = 0; i < AD_MAX_OPERANDS; i++)
            own.operand[i] = slot[own.operand[i]];
        return own;
    }
    bool predicts = written->predictors < MAX_PREDICTORS && has_predictor(compiler, own);
    const AdTerm *term = compiler->term + own.operand[0];
    own.operand[0] = written->terms;
    for (const AdTerm *end = term + own.operand[1]; term < end; term++)
        if (predicts && term->slot < tape->unknowns)
            NK_CELL(tape->design, written->predictors, tape->unknowns, term->slot) +=
                term->coefficient;
        else
            tape->term[written->terms++] = (AdTerm){term->coefficient, slot[term->slot]};
    if (predicts)
        tape->term[written->terms++] = (AdTerm){1, tape->unknowns + written->predictors++};
    own.operand[1] = written->terms - own.operand[0];
    return own;
}

static AdTape assign_slots(Arena *arena, const Compiler *compiler, int *slot) {
    const Graph *graph = compiler->graph;
    int lasting = 0;
    int predictors = 0;
    for (int i = 0; i < compiler->instructions; i++) {
        lasting += compiler->instruction[i].lasting;
        predictors +=
            predictors < MAX_PREDICTORS && has_predictor(compiler, compiler->instruction[i]);
    }
    const int first_lasting = graph->unknowns + predictors;
    const int shared = first_lasting + lasting;
    AdTape tape = {.unknowns = graph->unknowns,
                   .instruction = ARENA_NEW(arena, AdInstruction, compiler->instructions),
                   .term = ARENA_NEW(arena, AdTerm, compiler->terms),
                   .row_end = ARENA_NEW(arena, int, graph->rows),
                   .lasting = ARENA_NEW(arena, int, lasting),
                   .lasting_end = ARENA_NEW(arena, int, graph->rows),
                   .design = ARENA_NEW(arena, double, (size_t)predictors *(size_t)graph->unknowns),
                   .predictor_end = ARENA_NEW(arena, int, graph->rows)};
    Written written = {0, 0};
    for (int i = 0; i < graph->unknowns; i++)
        slot[i] = i;
    lasting = 0;
    for (int i = 0, free_slot = shared; i < compiler->instructions; i++) {
        AdInstruction own = compiler->instruction[compiler->instructions - 1 - i];
        tape.instruction[i] = relocate(compiler, own, slot, &tape, &written);
        tape.instruction[i].result = own.lasting ? first_lasting + lasting : free_slot++;
        tape.slots = free_slot > tape.slots ? free_slot : tape.slots;
        if (own.lasting)
            tape.lasting[lasting++] = i;
        if (own.result != NO_NODE) {
            slot[own.result] = tape.instruction[i].result;
            continue;
        }
        tape.lasting_end[tape.rows] = lasting;
        tape.predictor_end[tape.rows] = written.predictors;
        tape.row_end[tape.rows++] = i + 1;
        free_slot = shared;
    }
    return tape;
}

AdTape ad_tape_compile(Arena *arena, const Graph *graph) {
    Arena scratch = {0};
    size_t most = (size_t)graph->nodes + (size_t)graph->rows;
    Compiler compiler = {.graph = graph,
                         .uses = ARENA_NEW(&scratch, int, graph->nodes),
                         .lifetime = ARENA_NEW(&scratch, Lifetime, graph->nodes),
                         .pending = ARENA_NEW(&scratch, Pending, graph->nodes + 1),
                         .instruction = ARENA_NEW(&scratch, AdInstruction, most),
                         .term = ARENA_NEW(&scratch, AdTerm, 2 * most)};
    count_uses(&compiler);
    for (int row = graph->rows - 1; row >= 0; row--)
        emit_row(&compiler, row);
    AdTape tape = assign_slots(arena, &compiler, ARENA_NEW(&scratch, int, graph->nodes));
    arena_release(&scratch);
    return tape;
}
