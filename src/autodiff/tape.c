/* Compiles a graph to a tape. It drops dead nodes, merges each tree of sums and scalings into one
 * instruction, and reuses slots from one time index to the next, so that a sweep stays in cache. */
#include "autodiff/tape.h"

/* Thresholds for making a sum a linear predictor. A matrix product is about three times as fast for
 * each term, but pays for the zeros too. */
enum { MIN_PREDICTOR_TERMS = 12, MAX_SPARSITY = 3, MAX_PREDICTORS = 1 << 17 };

typedef enum { UNUSED, TEMPORARY, PERSISTENT } Lifetime;

typedef struct {
    int node;
    double coefficient;
    bool exclusive; /* every node on the path to it has only one use */
} PendingTerm;

/* The compiler works from the last node back, so its lists come out reversed. They name nodes, and
 * assign_slots turns those into slots. */
typedef struct {
    const Graph *graph;
    int *uses;            /* [nodes] */
    Lifetime *lifetime;   /* [nodes] */
    PendingTerm *pending; /* [nodes + 1] */
    int first_node;       /* the first node of the current time index */
    int instructions, terms;
    AdInstruction *instruction;
    AdTerm *term;
} Compiler;

static void count_uses(const Compiler *compiler) {
    const Graph *graph = compiler->graph;
    for (int time_index = 0; time_index < graph->times; time_index++)
        compiler->uses[graph->log_likelihood[time_index]]++;
    for (int i = graph->nodes - 1; i >= 0; i--)
        for (int j = 0; compiler->uses[i] > 0 && j < AD_MAX_OPERANDS; j++)
            if (graph->node[i].operand[j] != NO_NODE)
                compiler->uses[graph->node[i].operand[j]]++;
}

static void mark_live(const Compiler *compiler, int node, bool by_persistent) {
    bool persists =
        by_persistent || node < compiler->first_node || compiler->lifetime[node] == PERSISTENT;
    compiler->lifetime[node] = persists ? PERSISTENT : TEMPORARY;
}

/* Expands a tree of sums and scalings into the terms of `sum`. A sum that other expressions also
 * use is not expanded, so that it is computed once. */
static void flatten_sum(Compiler *compiler, PendingTerm root, AdInstruction *sum) {
    sum->operation = AD_add;
    sum->number = 0;
    sum->operand[0] = compiler->terms;
    compiler->pending[0] = root;
    for (int count = 1; count > 0;) {
        PendingTerm next = compiler->pending[--count];
        const GraphNode *node = &compiler->graph->node[next.node];
        bool scales = node->operation == AD_scale;
        if (node->operation == AD_constant) {
            sum->number += next.coefficient * node->number;
        } else if (scales || (node->operation == AD_add && next.exclusive)) {
            for (int i = 0; i < (scales ? 1 : 2); i++)
                compiler->pending[count++] =
                    (PendingTerm){node->operand[i], next.coefficient * (scales ? node->number : 1),
                                  next.exclusive && compiler->uses[node->operand[i]] == 1};
        } else {
            compiler->term[compiler->terms++] = (AdTerm){next.coefficient, next.node};
            mark_live(compiler, next.node, sum->persistent);
        }
    }
    sum->operand[1] = compiler->terms - sum->operand[0];
}

static void emit(Compiler *compiler, int index) {
    const GraphNode *node = &compiler->graph->node[index];
    AdInstruction *op = &compiler->instruction[compiler->instructions++];
    *op = (AdInstruction){node->operation, index,
                          .persistent = compiler->lifetime[index] == PERSISTENT,
                          .number = node->number};
    if (node->operation <= AD_scale) {
        flatten_sum(compiler, (PendingTerm){index, 1, true}, op);
        return;
    }
    for (int i = 0; i < AD_MAX_OPERANDS; i++) {
        op->operand[i] = node->operand[node->operand[i] == NO_NODE ? 0 : i];
        op->varies[i] = compiler->graph->node[op->operand[i]].operation != AD_constant;
        mark_live(compiler, op->operand[i], op->persistent);
    }
}

static void emit_time(Compiler *compiler, int time_index) {
    const Graph *graph = compiler->graph;
    int result = graph->log_likelihood[time_index];
    compiler->first_node = time_index > 0 ? graph->node_end[time_index - 1] : graph->unknowns;
    AdInstruction *total = &compiler->instruction[compiler->instructions++];
    *total = (AdInstruction){.result = NO_NODE};
    flatten_sum(compiler, (PendingTerm){result, 1, compiler->uses[result] == 1}, total);
    for (int i = graph->node_end[time_index] - 1; i >= compiler->first_node; i--)
        if (compiler->lifetime[i] != UNUSED)
            emit(compiler, i);
}

static bool has_predictor(const Compiler *compiler, AdInstruction op) {
    int unknowns = compiler->graph->unknowns;
    int count = 0;
    for (int i = 0; op.operation == AD_add && i < op.operand[1]; i++)
        count += compiler->term[op.operand[0] + i].slot < unknowns;
    return count >= MIN_PREDICTOR_TERMS && MAX_SPARSITY * count >= unknowns;
}

typedef struct {
    int terms, predictors;
} TapeCursor;

/* Copies an instruction and its terms to the tape, with slots in place of nodes. */
static AdInstruction relocate(const Compiler *compiler, AdInstruction op, const int *slot,
                              const AdTape *tape, TapeCursor *cursor) {
    if (op.operation != AD_add) {
        for (int i = 0; i < AD_MAX_OPERANDS; i++)
            op.operand[i] = slot[op.operand[i]];
        return op;
    }
    bool predicts = cursor->predictors < MAX_PREDICTORS && has_predictor(compiler, op);
    const AdTerm *term = compiler->term + op.operand[0];
    op.operand[0] = cursor->terms;
    for (const AdTerm *end = term + op.operand[1]; term < end; term++)
        if (predicts && term->slot < tape->unknowns)
            NK_CELL(tape->design, cursor->predictors, tape->unknowns, term->slot) +=
                term->coefficient;
        else
            tape->term[cursor->terms++] = (AdTerm){term->coefficient, slot[term->slot]};
    if (predicts)
        tape->term[cursor->terms++] = (AdTerm){1, tape->unknowns + cursor->predictors++};
    op.operand[1] = cursor->terms - op.operand[0];
    return op;
}

static AdTape assign_slots(Arena *arena, const Compiler *compiler, int *slot) {
    const Graph *graph = compiler->graph;
    int persistent = 0;
    int predictors = 0;
    for (int i = 0; i < compiler->instructions; i++) {
        persistent += compiler->instruction[i].persistent;
        predictors +=
            predictors < MAX_PREDICTORS && has_predictor(compiler, compiler->instruction[i]);
    }
    const int first_persistent = graph->unknowns + predictors;
    const int first_temporary = first_persistent + persistent;
    AdTape tape = {.unknowns = graph->unknowns,
                   .instruction = ARENA_NEW(arena, AdInstruction, compiler->instructions),
                   .term = ARENA_NEW(arena, AdTerm, compiler->terms),
                   .instruction_end = ARENA_NEW(arena, int, graph->times),
                   .persistent = ARENA_NEW(arena, int, persistent),
                   .persistent_end = ARENA_NEW(arena, int, graph->times),
                   .design = ARENA_NEW(arena, double, (size_t)predictors *(size_t)graph->unknowns),
                   .predictor_end = ARENA_NEW(arena, int, graph->times)};
    TapeCursor cursor = {0, 0};
    for (int i = 0; i < graph->unknowns; i++)
        slot[i] = i;
    persistent = 0;
    for (int i = 0, free_slot = first_temporary; i < compiler->instructions; i++) {
        AdInstruction op = compiler->instruction[compiler->instructions - 1 - i];
        tape.instruction[i] = relocate(compiler, op, slot, &tape, &cursor);
        tape.instruction[i].result = op.persistent ? first_persistent + persistent : free_slot++;
        tape.slots = free_slot > tape.slots ? free_slot : tape.slots;
        if (op.persistent)
            tape.persistent[persistent++] = i;
        if (op.result != NO_NODE) {
            slot[op.result] = tape.instruction[i].result;
            continue;
        }
        tape.persistent_end[tape.times] = persistent;
        tape.predictor_end[tape.times] = cursor.predictors;
        tape.instruction_end[tape.times++] = i + 1;
        free_slot = first_temporary;
    }
    return tape;
}

AdTape ad_tape_compile(Arena *arena, const Graph *graph) {
    SCOPED_ARENA(scratch);
    size_t max_instructions = (size_t)graph->nodes + (size_t)graph->times;
    Compiler compiler = {.graph = graph,
                         .uses = ARENA_NEW(&scratch, int, graph->nodes),
                         .lifetime = ARENA_NEW(&scratch, Lifetime, graph->nodes),
                         .pending = ARENA_NEW(&scratch, PendingTerm, graph->nodes + 1),
                         .instruction = ARENA_NEW(&scratch, AdInstruction, max_instructions),
                         .term = ARENA_NEW(&scratch, AdTerm, 2 * max_instructions)};
    count_uses(&compiler);
    for (int time_index = graph->times - 1; time_index >= 0; time_index--)
        emit_time(&compiler, time_index);
    AdTape tape = assign_slots(arena, &compiler, ARENA_NEW(&scratch, int, graph->nodes));
    return tape;
}
