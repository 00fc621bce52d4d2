#include "model/library.h"

#include "base/context.h"
#include "comm/comm.h"
#include "model/elf_symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <nestor/detail/distributions.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void close_file(void *file) {
    fclose(file);
}

static void close_library(void *handle) {
    dlclose(handle);
}

/* Loading from memory works where the home and scratch folders forbid execution. The file stays
 * open, or the loader would mistake the next file with that descriptor for this library. */
static Status load_from_memory(Arena *arena, Bytes bytes, void **handle) {
    int descriptor = memfd_create("nestor-model", MFD_CLOEXEC);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (file)
        arena_defer(arena, close_file, file);
    if (!file || fwrite(bytes.data, 1, bytes.size, file) != bytes.size || fflush(file) != 0)
        return FAILED(NOWHERE, "cannot hold the compiled model in memory: %s", strerror(errno));
    *handle = dlopen(arena_printf(arena, LIBRARY_PREFIX "%d", descriptor), RTLD_NOW | RTLD_LOCAL);
    if (!*handle)
        return FAILED(NOWHERE, "cannot load the compiled model: %s", dlerror());
    arena_defer(arena, close_library, *handle);
    return STATUS_OK;
}

/* The bounds-checked blocks draw from a stream of their own, which leaves the run's untouched. */
static double draw_for_checked_copy(NestorDistribution distribution) {
    static _Thread_local uint32_t draws;
    NestorStream stream = nestor_stream(draws++, 0, (NestorRandomBlock){0});
    return nestor_distribution_valid(distribution) ? nestor_random(&stream, distribution) : NAN;
}

/* Sets the library's pointers to the host's callbacks and to the bounds-checked blocks. See
 * kernel/model/watch_args.h and kernel/model/watched_blocks.h. */
static void connect_to_host(Arena *arena, const Recipe *recipe, void *handle) {
    NkHost *host = dlsym(handle, "nk_host");
    if (host)
        *host = (NkHost){context_watch, draw_for_checked_copy};
    for (const char *const *word = symbols_block_names; recipe->checked_library && *word; word++) {
        void **checked = dlsym(handle, arena_printf(arena, "nk_checked_%s", *word));
        if (checked)
            *checked = dlsym(recipe->checked_library, arena_printf(arena, "nk_entry_%s", *word));
    }
}

/* Makes the library's data read-only, except under AddressSanitizer, which keeps its records
 * there. */
static void protect_variables(Bytes library, void *handle) {
#ifndef __SANITIZE_ADDRESS__
    const struct link_map *map = NULL;
    dlinfo(handle, RTLD_DI_LINKMAP, &map);
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)library.data;
    const ElfW(Phdr) *segment = (const ElfW(Phdr) *)(library.data + header->e_phoff);
    for (int i = 0; i < header->e_phnum; i++, segment++) {
        uintptr_t start = map->l_addr + segment->p_vaddr;
        uintptr_t page_offset = start % (uintptr_t)sysconf(_SC_PAGESIZE);
        if (segment->p_type == PT_LOAD && segment->p_flags == (PF_R | PF_W))
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives a number
            mprotect((void *)(start - page_offset), page_offset + segment->p_memsz, PROT_READ);
    }
#else
    (void)library, (void)handle;
#endif
}

/* Collective. */
static Status build_on_root(Arena *arena, const Recipe *recipe, int rejected, Build *build) {
    TRY(comm_agree(comm_is_root() ? cache_build_skipping(arena, recipe, rejected, build)
                                  : STATUS_OK));
    comm_broadcast((char *)build + offsetof(Build, just_compiled), BUILD_POD_BYTES);
    /* A library within a cache entry may lie at any address, and ELF's tables must be aligned. */
    if (comm_is_root())
        build->library.data = arena_copy(arena, build->library.data, build->library.size);
    comm_broadcast_bytes(arena, &build->library);
    return STATUS_OK;
}

Status library_load(Arena *arena, const Recipe *recipe, Library *library) {
    *library = (Library){0};
    Status status = STATUS_FAILED;
    for (int rejected = 0; status != STATUS_OK && !library->build.just_compiled; rejected++) {
        TRY(build_on_root(arena, recipe, rejected, &library->build));
        status = comm_agree(load_from_memory(arena, library->build.library, &library->handle));
    }
    TRY(status);
    library->vectorised = library->build.vectorised;
    connect_to_host(arena, recipe, library->handle);
    protect_variables(library->build.library, library->handle);
    return STATUS_OK;
}
