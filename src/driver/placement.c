#include "driver/placement.h"

#include "base/limits.h"
#include "comm/comm.h"
#include "cpu/cpu.h"
#include "driver/modules.h"
#include "driver/progress.h"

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

static Status use_gpu(Arena *arena, Job *job, Demand demand, bool *present) {
    const GpuModule *module = NULL;
    TRY(comm_agree(gpu_module_load(arena, &module)));
    TRY(module->open(arena, demand.always_link, &job->backend, present));
    TRY(check_memory(job, demand, job->backend));
    TRY(module->attach(arena, job->backend, &job->problem));
    /* The kernels have taken some memory for their stacks. */
    return check_memory(job, demand, job->backend);
}

static void name_gpu(const Backend *gpu) {
    const char *link = gpu->reduce ? "; ranks are linked by NCCL" : "; ranks are linked by MPI";
    progress_note("computing on the GPU: %s%s", gpu->hardware, comm_size() > 1 ? link : "");
}

Status placement_choose(Job *job, Demand demand) {
    if (job->options->device == DEVICE_CPU || demand.host_only)
        return use_cpu(job, demand);
    Arena *held = arena_within(job->arena);
    bool present = false;
    Status status = use_gpu(held, job, demand, &present);
    if (status == STATUS_OK && !demand.quiet)
        name_gpu(job->backend);
    if (status == STATUS_OK || job->options->device == DEVICE_GPU)
        return status;

    const char *reason = arena_print(job->arena, "%s", error_reason());
    arena_release(held);
    TRY(use_cpu(job, demand));
    if (comm_any(present) && !demand.quiet)
        progress_note("computing on the CPU, as the GPU cannot be used: %s", reason);
    return STATUS_OK;
}
