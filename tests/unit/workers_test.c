/* How the CPU shares batches among its threads. */
#include "cpu/cpu.h"
#include "support.h"

#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 6, MAX_BATCHES = 40 };

typedef struct {
    atomic_int calls[MAX_BATCHES];
    int worker[MAX_BATCHES];
    pid_t thread[THREADS]; /* that each worker has run on */
    atomic_int changes_of_thread;
} Log;

static void note_call(void *context, int worker, int batch) {
    Log *log = context;
    log->calls[batch]++;
    log->worker[batch] = worker;
    log->changes_of_thread += log->thread[worker] != 0 && log->thread[worker] != gettid();
    log->thread[worker] = gettid();
    usleep(500); /* so that every worker gets a turn */
}

Test(workers, each_batch_runs_once_on_threads_that_last) {
    Arena arena = {0};
    const Backend *cpu = cpu_backend_create(&arena, THREADS);
    Log log = {0};
    NestorStream stream = {.key0 = 1};
    for (int trial = 0; trial < 100; trial++) {
        int batches = (int)(nestor_random_seed(&stream) % (trial % 2 ? THREADS : MAX_BATCHES));
        cpu->run(cpu, batches, note_call, &log);
        for (int i = 0; i < MAX_BATCHES; i++) {
            cr_assert_eq(atomic_exchange(&log.calls[i], 0), i < batches);
            cr_assert(i >= batches || log.worker[i] < batches);
        }
    }
    cr_assert_eq(log.changes_of_thread, 0);
    arena_release(&arena);
}
