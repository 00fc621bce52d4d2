#include "tools/doctor/probes.h"

#include "base/context.h"
#include "comm/comm.h"
#include "comm/link.h"

enum { MATRIX_SIZE = 1536, MESSAGE_WORDS = 1 << 20, REPEATS = 3, TIMED_SUMS = 50 };

static Status require_correct(const Backend *backend, bool correct, const char *what) {
    TRY(comm_agree(backend->finish(backend)));
    return comm_agree(correct ? STATUS_OK
                              : FAILED(NOWHERE, "%s gave a wrong result on the %s", what,
                                       backend->hardware ? "GPU" : "CPU"));
}

static Status time_product(Memory *memory, double *gflops) {
    const Backend *backend = memory->backend;
    size_t elements = (size_t)MATRIX_SIZE * MATRIX_SIZE;
    float *host = HOST_ARRAY(memory, float, MATRIX_SIZE, MATRIX_SIZE);
    for (size_t i = 0; i < elements; i++)
        host[i] = 0.5F;
    Operand halves = {memory_upload(memory, host, elements, sizeof *host), false};
    Product product = {MATRIX_SIZE, MATRIX_SIZE, MATRIX_SIZE,
                       halves,      halves,      DEVICE_ARRAY(memory, float, 1, elements),
                       false};
    double best = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        double started = clock_seconds();
        backend->multiply(backend, &product);
        backend->finish(backend);
        best = fmin(best, clock_seconds() - started);
    }
    *gflops = 2e-9 * MATRIX_SIZE * (double)elements / best;
    backend->download(backend, host, product.result, elements * sizeof *host);
    return require_correct(backend, host[0] == 0.25F * MATRIX_SIZE && host[elements - 1] == host[0],
                           "a matrix product");
}

static Status time_sum(Memory *memory, const Link *link, double *seconds) {
    const Backend *backend = memory->backend;
    int64_t number = comm_rank() + 1;
    void *device = memory_upload(memory, &number, 1, sizeof number);
    TRY(link_reduce(link, device, 1, REDUCE_SUM_INT64));
    backend->download(backend, &number, device, sizeof number);
    backend->zero(backend, device, sizeof number);
    double started = clock_seconds();
    for (int i = 0; i < TIMED_SUMS; i++)
        TRY(link_reduce(link, device, 1, REDUCE_SUM_INT64));
    *seconds = (clock_seconds() - started) / TIMED_SUMS;
    return require_correct(backend, 2 * number == (int64_t)comm_size() * (comm_size() + 1),
                           "a sum over ranks");
}

static Status time_exchange(Memory *memory, const Link *link, double *rate) {
    const Backend *backend = memory->backend;
    int next = (comm_rank() + 1) % comm_size();
    int previous = (comm_rank() + comm_size() - 1) % comm_size();
    int *host = HOST_ARRAY(memory, int, 1, MESSAGE_WORDS);
    size_t bytes = MESSAGE_WORDS * sizeof *host;
    for (int i = 0; i < MESSAGE_WORDS; i++)
        host[i] = i + comm_rank();
    Message messages[] = {
        {next, true, memory_upload(memory, host, MESSAGE_WORDS, sizeof *host), bytes},
        {previous, false, DEVICE_ARRAY(memory, int, 1, MESSAGE_WORDS), bytes}};
    *rate = 0;
    for (int i = 0; i < REPEATS; i++) {
        double started = clock_seconds();
        TRY(link_exchange(link, messages, 2));
        *rate = fmax(*rate, (double)bytes / (clock_seconds() - started));
    }
    backend->download(backend, host, messages[1].device, bytes);
    bool correct = true;
    for (int i = 0; i < MESSAGE_WORDS; i++)
        correct &= host[i] == i + previous;
    return require_correct(backend, correct, "an exchange between ranks");
}

static Status time_all(Memory *memory, Probes *probes) {
    Link link = link_create(memory, sizeof(int) * MESSAGE_WORDS * 2);
    TRY(time_sum(memory, &link, &probes->sum_seconds));
    TRY(time_exchange(memory, &link, &probes->link_bytes_per_second));
    return time_product(memory, &probes->product_gflops);
}

Status probes_run(const Backend *backend, Probes *probes) {
    SCOPED_ARENA(arena);
    return time_all(&(Memory){.arena = &arena, .backend = backend}, probes);
}
