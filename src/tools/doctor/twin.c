#include "tools/doctor/twin.h"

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
typedef struct Pair {
    LIST_ENTRY(Pair) neighbours;
    char *own, *tested;
    char *before, *after; /* host copies: before an operation, and the tested back end's result */
    size_t bytes, element;
} Pair;

/* Totals for the array that one word of an operation's arguments points into. */
typedef struct {
    double changed, differing, error;
} Tally;

typedef struct {
    Backend interface;
    const Backend *reference, *tested;
    LIST_HEAD(, Pair) pairs;
    double calls[OPERATIONS];
    Tally tally[OPERATIONS][MAX_WORDS];
} Twin;

static Twin *twin_of(const Backend *backend) {
    return (Twin *)backend;
}

static Pair *pair_at(const Twin *twin, const void *address) {
    Pair *pair = NULL;
    LIST_FOREACH (pair, &twin->pairs, neighbours)
        if ((uintptr_t)address - (uintptr_t)pair->own <= pair->bytes)
            break;
    return pair;
}

static char *counterpart(const Pair *pair, const void *address) {
    return pair->tested + ((const char *)address - pair->own);
}

static void forget(void *pair) {
    LIST_REMOVE((Pair *)pair, neighbours);
}

static void *allocate(const Backend *backend, Arena *arena, size_t count, size_t size) {
    Twin *twin = twin_of(backend);
    Pair *pair = ARENA_NEW(arena, Pair, 1);
    *pair = (Pair){.own = twin->reference->allocate(twin->reference, arena, count, size),
                   .tested = twin->tested->allocate(twin->tested, arena, count, size),
                   .before = arena_take(arena, count, size),
                   .after = arena_take(arena, count, size),
                   .bytes = count * size,
                   .element = size};
    LIST_INSERT_HEAD(&twin->pairs, pair, neighbours);
    arena_defer(arena, forget, pair);
    return pair->own;
}

static void zero(const Backend *backend, void *device, size_t bytes) {
    const Twin *twin = twin_of(backend);
    memset(device, 0, bytes);
    twin->tested->zero(twin->tested, counterpart(pair_at(twin, device), device), bytes);
}

static void upload(const Backend *backend, void *device, const void *host, size_t bytes) {
    const Twin *twin = twin_of(backend);
    memcpy(device, host, bytes);
    twin->tested->upload(twin->tested, counterpart(pair_at(twin, device), device), host, bytes);
}

static void download(const Backend *backend, void *host, const void *device, size_t bytes) {
    (void)backend;
    memcpy(host, device, bytes);
}

/* Elements of 4 bytes are read as floats, and all others as doubles. An index then reads as a tiny
 * number in proportion to it, which serves as well. */
static double value_at(const char *place, size_t width) {
    float narrow = 0;
    double wide = 0;
    memcpy(width == sizeof narrow ? (void *)&narrow : (void *)&wide, place, width);
    return width == sizeof narrow ? narrow : wide;
}

static bool changed_at(const Pair *pair, size_t at, size_t width) {
    return memcmp(pair->own + at, pair->before + at, width) != 0 ||
           memcmp(pair->after + at, pair->before + at, width) != 0;
}

/* The floor added to the denominator of a relative error. A sum that nearly cancels keeps the error
 * of its terms, so a small value is judged against the array's largest. Doubles of very different
 * meanings share arrays, so for doubles that largest value is capped at 1. */
static double least_scale(const Pair *pair, size_t width) {
    double largest = 0;
    for (size_t at = 0; at < pair->bytes; at += width) {
        double size = fabs(value_at(pair->own + at, width));
        largest = size > largest && isfinite(size) ? size : largest;
    }
    return 0.01 * (width == sizeof(float) ? largest : fmin(largest, 1));
}

static void compare(const Pair *pair, Tally *tally) {
    size_t width = pair->element == sizeof(float) ? sizeof(float) : sizeof(double);
    double scale = least_scale(pair, width);
    for (size_t at = 0; at < pair->bytes; at += width) {
        if (!changed_at(pair, at, width))
            continue;
        double own = value_at(pair->own + at, width);
        double other = value_at(pair->after + at, width);
        bool same = own == other || (isnan(own) && isnan(other));
        double error = same ? 0 : fabs(own - other) / (fabs(own) + scale);
        tally->changed += 1;
        if (error <= TWIN_TOLERANCE)
            tally->error = fmax(tally->error, error);
        else
            tally->differing += 1;
    }
}

static void settle(const Twin *twin, const Pair *pair, Tally *tally) {
    twin->tested->download(twin->tested, pair->after, pair->tested, pair->bytes);
    if (!changed_at(pair, 0, pair->bytes))
        return;
    compare(pair, tally);
    twin->tested->upload(twin->tested, pair->tested, pair->own, pair->bytes);
}

static void perform(const Backend *backend, int operation, const void *args) {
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
static void perform_on_both(Twin *twin, int operation, const void *args) {
    union {
        AnyArguments arguments;
        char *word[MAX_WORDS];
    } theirs = {.word = {0}};
    Pair *used[MAX_WORDS] = {0};
    memcpy(&theirs, args, operations[operation].bytes);
    clear_padding(&theirs.arguments, operation);
    for (int i = 0; i < MAX_WORDS; i++) {
        Pair *pair = pair_at(twin, theirs.word[i]);
        if (!pair)
            continue;
        theirs.word[i] = counterpart(pair, theirs.word[i]);
        /* Arrays of bytes are scratch, which is laid out by team and so is not compared. */
        used[i] = pair->element > 1 ? pair : NULL;
        if (used[i])
            memcpy(pair->before, pair->own, pair->bytes);
    }
    perform(twin->reference, operation, args);
    perform(twin->tested, operation, &theirs);
    twin->calls[operation] += 1;
    for (int i = 0; i < MAX_WORDS; i++)
        if (used[i])
            settle(twin, used[i], &twin->tally[operation][i]);
}

static void launch(const Backend *backend, Kernel kernel, const void *args) {
    perform_on_both(twin_of(backend), kernel, args);
}

static void multiply(const Backend *backend, const Product *product) {
    perform_on_both(twin_of(backend), OPERATION_PRODUCT, product);
}

static Status finish(const Backend *backend) {
    return twin_of(backend)->tested->finish(twin_of(backend)->tested);
}

Backend *twin_create(Arena *arena, const Backend *reference, const Backend *tested) {
    Twin *twin = ARENA_NEW(arena, Twin, 1);
    twin->reference = reference;
    twin->tested = tested;
    twin->interface = (Backend){.name = "twin",
                                .workers = 1,
                                .rows_per_batch = tested->rows_per_batch,
                                .rows_per_product = tested->rows_per_product,
                                .scratch_bytes = tested->scratch_bytes,
                                .allocate = allocate,
                                .zero = zero,
                                .upload = upload,
                                .download = download,
                                .run = run_in_turn,
                                .launch = launch,
                                .multiply = multiply,
                                .finish = finish};
    return &twin->interface;
}

Agreement twin_agreement(const Backend *twin, int operation) {
    Agreement agreement = {twin_of(twin)->calls[operation], 0, 0};
    for (int i = 0; i < MAX_WORDS; i++) {
        Tally tally = twin_of(twin)->tally[operation][i];
        agreement.error = fmax(agreement.error, tally.error);
        agreement.differing = fmax(agreement.differing, tally.differing / fmax(tally.changed, 1));
    }
    return agreement;
}

const char *twin_operation_name(int operation) {
    return operations[operation].name;
}
