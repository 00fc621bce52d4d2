#include "model/elf_symbols.h"

#include <link.h>
#include <string.h>

const char *const symbols_block_names[] = {"INITIAL", "TRANSITION", "OBSERVE", "REWARD", "IMPULSE",
                                           "DONE",    "BOUNDARY",   "FLUX",    "RATE",   NULL};

typedef struct {
    size_t count;
    const ElfW(Sym) * symbol;
    const char *names;
} SymbolTable;

static SymbolTable dynamic_symbols(Bytes library) {
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)library.data;
    const ElfW(Shdr) *sections = (const ElfW(Shdr) *)(library.data + header->e_shoff);
    for (const ElfW(Shdr) *at = sections; at < sections + header->e_shnum; at++)
        if (at->sh_type == SHT_DYNSYM)
            return (SymbolTable){at->sh_size / sizeof(ElfW(Sym)),
                                 (const ElfW(Sym) *)(library.data + at->sh_offset),
                                 library.data + sections[at->sh_link].sh_offset};
    return (SymbolTable){0};
}

Names symbols_imported(Arena *arena, Bytes library) {
    SymbolTable table = dynamic_symbols(library);
    const char **names = ARENA_NEW(arena, const char *, table.count);
    int count = 0;
    for (size_t i = 1; i < table.count; i++)
        if (table.symbol[i].st_shndx == SHN_UNDEF)
            names[count++] = table.names + table.symbol[i].st_name;
    return (Names){count, names};
}

static size_t size_of_effects(SymbolTable table, const char *word) {
    static const char prefix[] = "nk_effects_";
    for (size_t i = 1; i < table.count; i++) {
        const char *name = table.names + table.symbol[i].st_name;
        if (starts_with(name, prefix) && strcmp(name + strlen(prefix), word) == 0)
            return table.symbol[i].st_size;
    }
    return 0;
}

bool symbols_has_side_effects(Bytes library, const char *word) {
    SymbolTable table = dynamic_symbols(library);
    return size_of_effects(table, word) > size_of_effects(table, "NONE");
}
