/* The compiled model's side of watch_args.h: records why the model is about to trap. */
#ifndef NK_MODEL_WATCH_H
#define NK_MODEL_WATCH_H

#include "kernel/model/watch_args.h"

NK_EXPORTED NkHost nk_host;

__attribute__((noreturn, cold)) static void nk_trap(NkTrap trap) {
    nk_host.watch()->trap = trap;
    __asm__ volatile("" ::: "memory");
    __builtin_trap();
}

/* The linker redirects a model's calls of assert and exit to these wrappers. The real functions
 * would end a rank without naming the block, and perhaps with status 0. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void __wrap___assert_fail(const char *assertion, const char *file, unsigned line) {
    nk_trap((NkTrap){NK_ASSERTION, file, (int)line, assertion, 0});
}

void __wrap_exit(int status) {
    nk_trap((NkTrap){NK_EXIT, NULL, 0, NULL, status});
}

__attribute__((alias("__wrap_exit"))) void __wrap__exit(int), __wrap__Exit(int),
    __wrap_quick_exit(int);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#endif
