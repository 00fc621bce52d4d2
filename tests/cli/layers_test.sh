# shellcheck shell=bash

# is_caught FILE LINE: the check fails on a tree of that one line, and names it.
is_caught() {
    local status=0
    mkdir -p "$(dirname "$1")"
    echo "$2" >"$1"
    "$ROOT/scripts/check-includes" 2>found.txt || status=$?
    [[ $status == 1 && $(<found.txt) == "$1:1: "* && $(wc -l <found.txt) == 1 ]] ||
        die "'$2' in $1 gave $status and: $(cat found.txt)"
    rm "$1"
}

test_includes_run_one_way_and_only_the_driver_prints() {
    skip_if_sanitized
    (cd "$ROOT" && scripts/check-includes)
    mkdir include
    is_caught src/smc/infer/new.c '#include "driver/job.h"'
    is_caught src/smc/infer/riders/new.c '#include "smc/decide/trainer.h"'
    is_caught src/smc/new.c '#include "smc/infer/fit.h"'
    is_caught src/smc/new.c '#include "../driver/job.h"'
    is_caught src/pde/new.c '#  include <cpu/cpu.h>'
    is_caught src/driver/new.c '#include "pde/solver.h"'
    is_caught src/kernel/new.h '#include "base/arena.h"'
    is_caught include/nestor/new.h '#include "kernel/lanes.h"'
    is_caught src/policy/new.c '#include <hdf5.h>'
    is_caught src/smc/new.c '#include <cuda_runtime.h>'
    is_caught src/other/new.c '#include <math.h>'
    is_caught src/smc/new.c '    fprintf(stderr, "lost\n");'
    is_caught src/model/new.c '    exit(1);'
}
