# shellcheck shell=bash
# The model cache, watched through a compiler that counts its calls.

use_own_cache() {
    printf '#!/bin/sh\necho >>"%s/calls"\nexec %s "$@"\n' "$PWD" "${NESTOR_CC:-gcc}" >counting-cc
    chmod +x counting-cc
    : >calls
    export NESTOR_CC=$PWD/counting-cc NESTOR_CACHE=$PWD/cache
}

calls_are() {
    [[ $(wc -l <calls) == "$1" ]] || die "the compiler ran $(wc -l <calls) times, not $1"
}

# The name would break a shell command, a make rule or a C string that took it as anything but text.
# shellcheck disable=SC2016
test_an_edited_header_is_noticed_and_odd_names_stay_text() {
    use_own_cache
    local odd='a b "c" $(touch hit) `touch hit` #d'
    mkdir "$odd"
    echo '#define HEIGHT 7' >"$odd/my \$constants.h"
    printf '#include <nestor/model.h>\n#include "my $constants.h"\nSTATE(a);\nINITIAL { x->a = HEIGHT; }\n' >"$odd/m.c"
    echo '{model: m.c, time: {horizon: 1}}' >"$odd/m.yaml"
    nestor simulate "$odd/m.yaml" -o "$odd/out.csv" --json >first.json
    [[ $(jq -r .output first.json) == "$odd/out.csv" && $(tail -1 "$odd/out.csv") == 1,1,7 ]]
    mv "$odd" moved
    RANKS=3 nestor simulate moved/m.yaml --set time.horizon=2
    calls_are 2
    echo '#define HEIGHT 8' >'moved/my $constants.h'
    nestor simulate ./moved/m.yaml --force
    calls_are 4
    echo '#define HEIGHT 9' >'moved/my $constants.h'
    nestor simulate ./moved/m.yaml --force
    [[ $(tail -1 m.simulate.csv) == 1,1,9 && ! -e hit && $(stat -c %a cache) == 700 ]]
}

test_damaged_entries_and_unsafe_folders_are_not_trusted() {
    use_own_cache
    nestor simulate outbreak.yaml -o first.csv
    for entry in cache/builds/*; do
        printf 'junk' | dd of="$entry" bs=1 seek=5000 conv=notrunc status=none
    done
    nestor simulate outbreak.yaml -o second.csv
    calls_are 4
    chmod 777 cache
    nestor simulate outbreak.yaml -o third.csv
    calls_are 6
    cmp first.csv second.csv
    cmp first.csv third.csv
}

test_the_cache_is_private_whatever_the_umask_and_the_folder() {
    compile_quickly
    use_own_cache
    mkdir -m 755 cache cache/builds
    (umask 0 && nestor simulate line.yaml)
    [[ $(stat -c %a cache cache/builds cache/builds/* | xargs) == '755 700 600 600' ]]
    # An entry that someone else could have written is built again.
    local smaller
    smaller=$(find cache -type f -printf '%s %p\n' | sort -n | head -1 | cut -d' ' -f2)
    chmod 666 "$smaller"
    nestor simulate line.yaml --force
    calls_are 3
    [[ $(stat -c %a "$smaller") == 600 ]]
    if ((EUID == 0)); then
        chown nobody "$smaller"
        nestor simulate line.yaml --force
        calls_are 4
    fi
}

test_processes_may_share_an_empty_cache() {
    use_own_cache
    local jobs=()
    for i in 1 2 3 4; do
        nestor simulate outbreak.yaml -o $i.csv &
        jobs+=($!)
    done
    for i in 1 2 3 4; do
        wait "${jobs[i - 1]}"
    done
    [[ $(cat ./?.csv | sort -u | wc -l) == $(wc -l <1.csv) && $(find cache -type f | wc -l) == 2 ]]
}

test_a_filled_cache_needs_no_compiler() {
    use_own_cache
    nestor check line.yaml --target x86-64
    [[ $(find cache -type f | wc -l) == 4 ]]
    nestor check line.yaml --target no-such-cpu 2>error.txt || grep -q 'knows no CPU' error.txt
    [[ -s error.txt ]]
    rm counting-cc
    nestor train line.yaml "${TINY[@]}" --set 'priors.slope=normal(3, 2)'
    ends_with 1 'cannot run the compiler' train counts.yaml
}
