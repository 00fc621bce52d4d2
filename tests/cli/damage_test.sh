# shellcheck shell=bash
# HDF5 files that are cut short, damaged, misshapen or foreign, in each place where one is read.

# refused FILE PATTERN ARGUMENT...: one line, which names the file, and no vast allocation.
refused() {
    local status=0
    (
        [[ -n ${NESTOR_SANITIZED:-} ]] || ulimit -v 4000000
        OMP_NUM_THREADS=1 nestor "${@:3}" </dev/null >stdout.txt 2>stderr.txt
    ) || status=$?
    [[ $status == 2 && $(wc -l <stderr.txt) == 1 && $(<stderr.txt) =~ ^$1:\ .*($2) ]] ||
        die "nestor ${*:3}, with ${spoiled:-}: wanted /$2/, got $status and:"$'\n'"$(cat stderr.txt)"
}

# Calls `$1 STORED COPY ARGUMENT...` for each reader, which takes a copy of that stored file.
for_each_reader() {
    cp "$ROOT"/tests/stored/2/* .
    "$1" decay.policy.h5 copy.h5 act copy.h5
    "$1" lever.checkpoint.h5 out.h5.checkpoint train lever.yaml -o out.h5
    compile_quickly
    "$1" bend.fit-checkpoint.h5 out.h5.checkpoint fit bend.yaml -o out.h5
    "$1" bend.fit.h5 copy.h5 simulate bend.yaml --set priors_from=copy.h5
    "$1" decay.evaluation.h5 copy.h5 plot copy.h5
}

cut_and_foreign() {
    local size
    for size in 0 100 $(($(stat -c %s "$1") - 100)); do
        head -c "$size" "$1" >"$2"
        spoiled="$size bytes" refused "$2" 'cut short' "${@:3}"
    done
    rm "$2"
    h5copy -i "$1" -o "$2" -s /settings -d /settings
    refused "$2" 'Nestor did not write it' "${@:3}"
    cp "$1" "$2"
    "$MISSHAPE" "$2" / format_version=3
    refused "$2" 'upgrade Nestor' "${@:3}"
}

test_cut_foreign_and_later_files_get_one_message() {
    for_each_reader cut_and_foreign
}

test_any_changed_byte_is_noticed_but_an_edit_by_hdf5_is_taken() {
    cp "$ROOT"/tests/stored/2/* .
    nestor train lever.yaml --set train.iterations=1 --set evaluate.episodes=2 -o whole.policy.h5 >/dev/null
    compile_quickly
    stop_early fit bend.yaml -o whole.h5 2>/dev/null
    for share in 0 1 30 60 99; do
        cp whole.policy.h5 copy.h5
        cp whole.h5.checkpoint out.h5.checkpoint
        for file in copy.h5 out.h5.checkpoint; do
            printf '\x5A\xA5' | dd of=$file bs=1 seek=$(($(stat -c %s $file) * share / 100)) conv=notrunc status=none
        done
        refused copy.h5 'bytes have changed' plot copy.h5
        refused out.h5.checkpoint 'bytes have changed' fit bend.yaml -o out.h5
    done
    RANKS=2 refuses 'bytes have changed' fit bend.yaml -o out.h5
    nestor fit bend.yaml -o out.h5 --force >/dev/null 2>&1
    "$MISSHAPE" out.h5 / converged=1
    nestor plot out.h5
}

# Each reader meets each shape in one of its datasets, or when thorough in all of these.
misshapen() {
    local -A datasets=(
        [decay.policy.h5]='/policy/weights /policy/action_low /policy/input_scale'
        [lever.checkpoint.h5]='/policy/adam_mean /training/reward /policy/weights'
        [bend.fit-checkpoint.h5]=$(h5ls bend.fit-checkpoint.h5/state | sed 's|^|/state/|; s/ .*//' | xargs)
        [bend.fit.h5]='/draws/value /draws/parameter /draws/support'
        [decay.evaluation.h5]='/policy/outcomes /policy/actions /policy/belief_low /policy/seen /policy/time')
    local paths path how turn=0
    read -ra paths <<<"${datasets[$1]}"
    for how in link external virtual vast longer empty unwritten strings group loop absent; do
        for path in "${paths[@]}"; do
            [[ -n ${THOROUGH:-} || $path == "${paths[turn % ${#paths[@]}]}" ]] || continue
            cp "$1" "$2"
            "$MISSHAPE" "$2" "$path" $how "$1"
            spoiled="$path $how" refused "$2" damaged "${@:3}"
        done
        turn=$((turn + 1))
    done
}

test_misshapen_datasets_and_links_to_other_files_get_one_message() {
    for_each_reader misshapen
}

test_attributes_are_not_believed() {
    cp "$ROOT"/tests/stored/2/* .
    for edit in horizon=1e7 horizon=2.5 horizon= kind=1 kind=other recurrent_layers=5 recurrent_width_0=1024 \
        interval_action=9 blind_start=yes; do
        cp decay.policy.h5 copy.h5
        "$MISSHAPE" copy.h5 /policy $edit
        spoiled=$edit refused copy.h5 damaged export copy.h5
    done
    cp decay.policy.h5 copy.h5
    "$MISSHAPE" copy.h5 /policy/weights nan
    refused copy.h5 damaged act copy.h5
    cp rod.solve.h5 copy.h5
    "$MISSHAPE" copy.h5 /solution/x longer
    refused copy.h5 damaged plot copy.h5
}

test_stored_source_is_never_compiled_or_run() {
    cp "$ROOT"/tests/stored/2/* .
    local source='#include <stdio.h>
__attribute__((constructor)) static void mark(void) { fopen("was_run", "w"); }'
    echo "$source" >planted.c
    for file in decay.policy.h5 decay.evaluation.h5 lever.checkpoint.h5 bend.fit.h5 bend.fit-checkpoint.h5; do
        "$MISSHAPE" $file /model_source "text:$source"
    done
    # The settings name a model too.
    "$MISSHAPE" decay.policy.h5 /settings 'text:model: planted.c'

    # These need a model, and take the run file's.
    nestor evaluate decay.yaml --policy decay.policy.h5 --set 'evaluate={episodes: 2, contrasts: 0, samples: 16, baselines: []}'
    cp lever.checkpoint.h5 lever.train.h5.checkpoint
    nestor train lever.yaml --json >out.json
    holds out.json '.resumed_from > 0'
    compile_quickly
    nestor simulate bend.yaml --set priors_from=bend.fit.h5 --set 'priors={}' --set time.horizon=1
    cp bend.fit-checkpoint.h5 out.h5.checkpoint
    nestor fit bend.yaml -o out.h5 2>notes.txt
    grep -q resuming notes.txt

    # These need no compiler at all.
    export NESTOR_CACHE=$PWD/cache NESTOR_CC=$PWD/marking-cc
    printf '#!/bin/sh\ntouch was_compiled\nexit 1\n' >marking-cc
    chmod +x marking-cc
    nestor act decay.policy.h5 <decay.seen.csv >actions.csv
    nestor export decay.policy.h5 -o policy.c
    for file in decay.policy.h5 decay.evaluation.h5 bend.fit.h5; do nestor plot $file -o $file.svg; done
    [[ -s actions.csv && ! -e was_compiled && ! -e cache && $(cat policy.[ch]) != *was_run* && ! -e was_run ]]
}
