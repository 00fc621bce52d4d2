#include "session/placement.h"

#include "base/limits.h"
#include "comm/comm.h"
#include "comm/meter.h"
#include "cpu/cpu.h"
#include "session/modules.h"
#include "session/progress.h"
#include "tools/doctor/comparison.h"

#include <stdlib.h>

/* The estimates are rough, so a GPU must promise to be this many times as fast. */
static const double MIN_GAIN = 2;

static Status require_room(const Job *job, Demand demand, double need, double room,
                           const char *scope) {
    if (need <= room)
        return comm_agree(STATUS_OK);
    if (demand.advice)
        return comm_agree(BAD_INPUT(
            demand.place, "this run cannot fit: it needs %s of memory %s, and %s is free; %s",
            text_of_bytes(need).text, scope, text_of_bytes(room).text, demand.advice));
    const char *path =
        settings_largest(&job->settings, job->run, names_until_null(demand.sections));
    if (!path)
        path =
            job->command ? arena_print(job->arena, "%s.particles", job->command) : "time.horizon";
    return comm_agree(BAD_INPUT(job_place(job, path),
                                "this run needs %s of memory %s, and %s is free; lower %s",
                                text_of_bytes(need).text, scope, text_of_bytes(room).text, path));
}

static Status check_memory(Job *job, Demand demand, const Backend *backend) {
    if (!demand.reserve)
        return STATUS_OK;
    Memory need = {.arena = job->arena, .backend = backend, .counting = true};
    demand.reserve(&need, demand.context);
    job->bytes = need.host_bytes + need.device_bytes;
    double on_host = backend->free_bytes ? need.host_bytes : job->bytes;
    if (backend->free_bytes)
        TRY(require_room(job, demand, need.device_bytes, backend->free_bytes(backend),
                         "on one rank's GPU"));
    TRY(require_room(job, demand, comm_sum_on_node(on_host), limit_on_node_memory(),
                     "on one node"));
    return require_room(job, demand, on_host, limit_on_process_memory(),
                        "in one process (see ulimit -v)");
}

Status placement_require_room(Job *job, Demand demand) {
    return check_memory(job, demand, job->backend);
}

Status placement_require_host_room(Job *job, Demand demand) {
    return check_memory(job, demand, &(Backend){0});
}

Status placement_cpu_kernels(Job *job, Library *library) {
    Recipe recipe = kernels_recipe(job->arena, &job->problem, job->target);
    TRY(library_load(job->arena, &recipe, library));
    job->vectorised = library->vectorised;
    return STATUS_OK;
}

static Status use_cpu(Job *job, Demand demand) {
    job->backend = cpu_backend_create(job->arena, job->threads);
    TRY(check_memory(job, demand, job->backend));
    if (job->model.is_pde)
        return STATUS_OK;
    Library library;
    TRY(placement_cpu_kernels(job, &library));
    cpu_backend_attach(job->backend, library.handle);
    return STATUS_OK;
}

static Status use_gpu(Job *job, Demand demand) {
    const GpuModule *module = NULL;
    TRY(comm_agree(gpu_module_load(job->arena, &module)));
    TRY(module->open(job->arena, demand.always_link, &job->backend));
    TRY(check_memory(job, demand, job->backend));
    TRY(module->attach(job->arena, job->backend, &job->problem));
    /* The kernels have taken some memory for their stacks. */
    return check_memory(job, demand, job->backend);
}

static void name_gpu(const Backend *gpu) {
    const char *link = gpu->reduce ? "; ranks are linked by NCCL" : "; ranks are linked by MPI";
    progress_note("computing on the GPU: %s%s", gpu->hardware, comm_size() > 1 ? link : "");
}

/* Asking the driver can take longer than a small run does. This only decides whether to print. */
static bool seems_to_have_gpu(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible ? visible[0] && visible[0] != '-' : file_exists("/dev/nvidiactl");
}

/* Collective. `present` says whether this rank has a GPU, usable or not. */
static Status require_gain(const Job *job, Workload workload, bool *present) {
    double on_cpu = comm_greatest(workload_cpu_seconds(workload, job->threads));
    *present = seems_to_have_gpu();
    if (on_cpu < MIN_GAIN * workload_gpu_seconds(workload, &job->problem, NULL))
        return FAILED(NOWHERE, "this run is too small to gain from a GPU");
    const GpuModule *module = NULL;
    GpuCard card;
    TRY(comm_agree(gpu_module_load(job->arena, &module)));
    TRY(module->find(job->arena, &card, present));
    double on_gpu = comm_greatest(workload_gpu_seconds(workload, &job->problem, &card));
    if (on_cpu < MIN_GAIN * on_gpu)
        return FAILED(NOWHERE,
                      "this run would not clearly gain from the GPU, %s: it is estimated to take "
                      "%.0f s there, and %.0f s on the CPU",
                      card.name, on_gpu, on_cpu);
    return STATUS_OK;
}

static Status require_agreement(const Job *gpu) {
    Job cpu = *gpu;
    Comparison comparison;
    TRY(use_cpu(&cpu, (Demand){0}));
    Status status = compare_devices(&cpu, gpu, &comparison);
    meter_clear_counts();
    if (status != STATUS_OK)
        return FAILED(NOWHERE, "the GPU could not be compared with the CPU: %s",
                      arena_print(gpu->arena, "%s", error_reason()));
    if (comparison.culprit)
        return FAILED(
            NOWHERE,
            "the GPU disagrees with the CPU in %s of this model; `nestor doctor` shows more",
            comparison.culprit);
    return STATUS_OK;
}

static Status qualify_gpu(Job *job, Demand demand, bool *present) {
    TRY(require_gain(job, demand.workload, present));
    TRY(use_gpu(job, demand));
    return require_agreement(job);
}

bool placement_try_gpu(Job *job, Demand demand) {
    if (job->options->device != DEVICE_AUTO || demand.host_only ||
        demand.workload.part[0].tasks + demand.workload.part[1].tasks == 0)
        return false;
    Job trial = *job;
    trial.arena = arena_within(job->arena);
    bool present = false;
    if (qualify_gpu(&trial, demand, &present) == STATUS_OK) {
        job->backend = trial.backend;
        job->bytes = trial.bytes;
        if (!demand.quiet)
            name_gpu(job->backend);
        return true;
    }
    if (comm_any(present) && !demand.quiet)
        progress_note("computing on the CPU: %s", error_reason());
    arena_release(trial.arena);
    return false;
}

Status placement_choose(Job *job, Demand demand) {
    if (job->options->device != DEVICE_GPU || demand.host_only)
        return placement_try_gpu(job, demand) ? STATUS_OK : use_cpu(job, demand);
    TRY(use_gpu(job, demand));
    if (!demand.quiet)
        name_gpu(job->backend);
    return STATUS_OK;
}
