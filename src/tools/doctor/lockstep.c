#include "tools/doctor/lockstep.h"

#include <string.h>
#include <sys/queue.h>

typedef union {
#define ARGUMENTS_OF(name, Args, ...) Args name;
    NK_KERNELS(ARGUMENTS_OF)
    Product product;
} AnyArguments;

enum { MAX_WORDS = sizeof(AnyArguments) / sizeof(char *) };

static const struct {
    const char *name;
    size_t bytes;
} operations[OPERATIONS] = {
#define DESCRIBE(name, Args, ...) {#name, sizeof(Args)},
    NK_KERNELS(DESCRIBE){"product", sizeof(Product)}};

/* One array on both back ends. The caller holds the reference's address. */
typedef struct ArrayPair {
    LIST_ENTRY(ArrayPair) link;
    char *reference, *tested;
    char *before, *after; /* host copies: before an operation, and the tested back end's result */
    size_t bytes, element_bytes;
} ArrayPair;

/* Totals for the array that one word of an operation's arguments points into. */
typedef struct {
    double changed, mismatched, max_error;
} ErrorStatistics;

typedef struct {
    Backend interface;
    const Backend *reference, *tested;
    LIST_HEAD(, ArrayPair) pairs;
    double calls[OPERATIONS];
    ErrorStatistics statistics[OPERATIONS][MAX_WORDS];
} Lockstep;

static Lockstep *lockstep_of(const Backend *backend) {
    return (Lockstep *)backend;
}

static ArrayPair *pair_at(const Lockstep *lockstep, const void *address) {
    ArrayPair *pair = NULL;
    LIST_FOREACH (pair, &lockstep->pairs, link)
        if ((uintptr_t)address - (uintptr_t)pair->reference <= pair->bytes)
            break;
    return pair;
}

static char *tested_address(const ArrayPair *pair, const void *address) {
    return pair->tested + ((const char *)address - pair->reference);
}

static void remove_pair(void *pair) {
    LIST_REMOVE((ArrayPair *)pair, link);
}

static void *allocate(const Backend *backend, Arena *arena, size_t count, size_t size) {
    Lockstep *lockstep = lockstep_of(backend);
    ArrayPair *pair = ARENA_NEW(arena, ArrayPair, 1);
    *pair = (ArrayPair){.reference =
                            lockstep->reference->allocate(lockstep->reference, arena, count, size),
                        .tested = lockstep->tested->allocate(lockstep->tested, arena, count, size),
                        .before = arena_alloc(arena, count, size),
                        .after = arena_alloc(arena, count, size),
                        .bytes = count * size,
                        .element_bytes = size};
    LIST_INSERT_HEAD(&lockstep->pairs, pair, link);
    arena_defer(arena, remove_pair, pair);
    return pair->reference;
}

static void zero(const Backend *backend, void *device, size_t bytes) {
    const Lockstep *lockstep = lockstep_of(backend);
    memset(device, 0, bytes);
    lockstep->tested->zero(lockstep->tested, tested_address(pair_at(lockstep, device), device),
                           bytes);
}

static void upload(const Backend *backend, void *device, const void *host, size_t bytes) {
    const Lockstep *lockstep = lockstep_of(backend);
    memcpy(device, host, bytes);
    lockstep->tested->upload(lockstep->tested, tested_address(pair_at(lockstep, device), device),
                             host, bytes);
}

static void download(const Backend *backend, void *host, const void *device, size_t bytes) {
    (void)backend;
    memcpy(host, device, bytes);
}

/* Elements are read as doubles if their size allows, and otherwise as floats. An index then reads
 * as a tiny number in proportion to it, which serves as well. */
static double value_at(const char *address, size_t width) {
    float narrow = 0;
    double wide = 0;
    memcpy(width == sizeof narrow ? (void *)&narrow : (void *)&wide, address, width);
    return width == sizeof narrow ? narrow : wide;
}

static bool changed_at(const ArrayPair *pair, size_t offset, size_t width) {
    return memcmp(pair->reference + offset, pair->before + offset, width) != 0 ||
           memcmp(pair->after + offset, pair->before + offset, width) != 0;
}

/* The floor added to the denominator of a relative error. A sum that nearly cancels keeps the error
 * of its terms, so a small value is judged against the array's largest. Doubles of very different
 * meanings share arrays, so for doubles that largest value is capped at 1. */
static double scale_floor(const ArrayPair *pair, size_t width) {
    double largest = 0;
    for (size_t offset = 0; offset < pair->bytes; offset += width) {
        double size = fabs(value_at(pair->reference + offset, width));
        largest = size > largest && isfinite(size) ? size : largest;
    }
    return 0.01 * (width == sizeof(float) ? largest : fmin(largest, 1));
}

static void compare(const ArrayPair *pair, ErrorStatistics *statistics) {
    size_t width = pair->element_bytes % sizeof(double) ? sizeof(float) : sizeof(double);
    double scale = scale_floor(pair, width);
    for (size_t offset = 0; offset < pair->bytes; offset += width) {
        if (!changed_at(pair, offset, width))
            continue;
        double expected = value_at(pair->reference + offset, width);
        double actual = value_at(pair->after + offset, width);
        bool same = expected == actual || (isnan(expected) && isnan(actual));
        double error = same ? 0 : fabs(expected - actual) / (fabs(expected) + scale);
        statistics->changed += 1;
        if (error <= LOCKSTEP_TOLERANCE)
            statistics->max_error = fmax(statistics->max_error, error);
        else
            statistics->mismatched += 1;
    }
}

static void compare_and_sync(const Lockstep *lockstep, const ArrayPair *pair,
                             ErrorStatistics *statistics) {
    lockstep->tested->download(lockstep->tested, pair->after, pair->tested, pair->bytes);
    if (!changed_at(pair, 0, pair->bytes))
        return;
    compare(pair, statistics);
    lockstep->tested->upload(lockstep->tested, pair->tested, pair->reference, pair->bytes);
}

static void execute(const Backend *backend, int operation, const void *args) {
    if (operation == OPERATION_PRODUCT)
        backend->multiply(backend, args);
    else
        backend->launch(backend, (Kernel)operation, args);
}

/* Padding can hold most of an old pointer, and so be mistaken for one. */
static void clear_padding(AnyArguments *arguments, int operation) {
#if __has_builtin(__builtin_clear_padding)
#define CLEAR_IF_USED(name, ...)                                                                   \
    if (operation == KERNEL_##name)                                                                \
        __builtin_clear_padding(&arguments->name);
    NK_KERNELS(CLEAR_IF_USED)
    if (operation == OPERATION_PRODUCT)
        __builtin_clear_padding(&arguments->product);
#else
    (void)arguments, (void)operation;
#endif
}

/* Any word of the arguments that points into an array is taken for a pointer. No number that a
 * kernel is given has such bits, and a new kernel then needs no code here. */
static void execute_on_both(Lockstep *lockstep, int operation, const void *args) {
    union {
        AnyArguments arguments;
        char *word[MAX_WORDS];
    } tested_args = {.word = {0}};
    ArrayPair *used[MAX_WORDS] = {0};
    memcpy(&tested_args, args, operations[operation].bytes);
    clear_padding(&tested_args.arguments, operation);
    for (int i = 0; i < MAX_WORDS; i++) {
        ArrayPair *pair = pair_at(lockstep, tested_args.word[i]);
        if (!pair)
            continue;
        tested_args.word[i] = tested_address(pair, tested_args.word[i]);
        /* Arrays of bytes are scratch, which is laid out by team and so is not compared. */
        used[i] = pair->element_bytes > 1 ? pair : NULL;
        if (used[i])
            memcpy(pair->before, pair->reference, pair->bytes);
    }
    execute(lockstep->reference, operation, args);
    execute(lockstep->tested, operation, &tested_args);
    lockstep->calls[operation] += 1;
    for (int i = 0; i < MAX_WORDS; i++)
        if (used[i])
            compare_and_sync(lockstep, used[i], &lockstep->statistics[operation][i]);
}

static void launch(const Backend *backend, Kernel kernel, const void *args) {
    execute_on_both(lockstep_of(backend), kernel, args);
}

static void multiply(const Backend *backend, const Product *product) {
    execute_on_both(lockstep_of(backend), OPERATION_PRODUCT, product);
}

static Status finish(const Backend *backend) {
    return lockstep_of(backend)->tested->finish(lockstep_of(backend)->tested);
}

Backend *lockstep_create(Arena *arena, const Backend *reference, const Backend *tested) {
    Lockstep *lockstep = ARENA_NEW(arena, Lockstep, 1);
    lockstep->reference = reference;
    lockstep->tested = tested;
    lockstep->interface = (Backend){.name = "twin",
                                    .workers = 1,
                                    .rows_per_batch = tested->rows_per_batch,
                                    .rows_per_product = tested->rows_per_product,
                                    .scratch_bytes = tested->scratch_bytes,
                                    .allocate = allocate,
                                    .zero = zero,
                                    .upload = upload,
                                    .download = download,
                                    .run = run_batches_serially,
                                    .launch = launch,
                                    .multiply = multiply,
                                    .finish = finish};
    return &lockstep->interface;
}

Agreement lockstep_agreement(const Backend *lockstep, int operation) {
    Agreement agreement = {lockstep_of(lockstep)->calls[operation], 0, 0};
    for (int i = 0; i < MAX_WORDS; i++) {
        ErrorStatistics statistics = lockstep_of(lockstep)->statistics[operation][i];
        agreement.max_error = fmax(agreement.max_error, statistics.max_error);
        agreement.mismatch_fraction =
            fmax(agreement.mismatch_fraction, statistics.mismatched / fmax(statistics.changed, 1));
    }
    return agreement;
}

const char *lockstep_operation_name(int operation) {
    return operations[operation].name;
}
