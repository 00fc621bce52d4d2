#include "base/limits.h"

#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* Copies what follows `label` on the first line that has it. */
static bool read_after(const char *path, const char *label, char rest[static PATH_MAX]) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    const char *found = NULL;
    while (!found && fgets(line, sizeof line, file))
        found = strstr(line, label);
    if (found) {
        line[strcspn(line, "\n")] = '\0';
        snprintf(rest, PATH_MAX, "%s", found + strlen(label));
    }
    fclose(file);
    return found;
}

static double read_number(const char *path, const char *label, double fallback) {
    char text[PATH_MAX];
    if (!read_after(path, label, text))
        return fallback;
    char *end = NULL;
    double number = strtod(text, &end);
    return end == text ? fallback : number;
}

static double read_bytes(const char *path) {
    return read_number(path, "", INFINITY);
}

/* Reads a cpu.max file, which holds "QUOTA PERIOD" or "max PERIOD", as a number of cores. */
static double read_quota(const char *path) {
    return read_number(path, "", INFINITY) / read_number(path, " ", 1);
}

/* The tightest limit on this process's control group or its parents. Slurm and containers set such
 * limits. */
static double cgroup_limit(const char *label, const char *root, const char *limit_file,
                           double (*read)(const char *path)) {
    char group[PATH_MAX];
    double limit = INFINITY;
    if (!read_after("/proc/self/cgroup", label, group))
        return limit;
    for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
        char path[2 * PATH_MAX];
        *cut = '\0';
        snprintf(path, sizeof path, "%s%s/%s", root, group, limit_file);
        limit = fmin(limit, read(path));
    }
    return limit;
}

double limit_on_node_memory(void) {
    double limit = fmin(
        cgroup_limit("0::", "/sys/fs/cgroup", "memory.max", read_bytes),
        cgroup_limit(":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", read_bytes));
    return fmin(1024 * read_number("/proc/meminfo", "MemAvailable:", INFINITY), limit);
}

double limit_on_process_memory(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    return fmax((double)limit.rlim_cur - 1024 * read_number("/proc/self/status", "VmSize:", 0), 0);
}

double limit_on_cores(void) {
    return cgroup_limit("0::", "/sys/fs/cgroup", "cpu.max", read_quota);
}
