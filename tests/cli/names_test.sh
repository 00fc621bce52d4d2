# shellcheck shell=bash
# Names that would break a command, a script, XML or C that took them as anything but text. Any of
# them that ran would leave the file `hit`.

# shellcheck disable=SC2016
ODD='-a b $(touch hit) `touch hit` ${x} %s%n &amp; <c> @d #e;*'
QUOTES=$'\'"\\ \t\n'

# is_xml FILE: and leaves its text in text.txt.
is_xml() {
    python3 -c 'import sys, xml.etree.ElementTree as tree
sys.stdout.buffer.write("".join(tree.parse(sys.argv[1]).getroot().itertext()).encode())' "$1" >text.txt
}

test_gnuplot_takes_names_as_text() {
    local name=$ODD$QUOTES$'\xE9 system("touch hit")'
    # The cut at 200 bytes falls within a character.
    printf 'time,episode,%s,a%s\n0,1,2,3\n1,1,3,4\n' "$ODD\\" "$(printf '\xC3\xA9%.0s' {1..120})" >"./$name.csv"
    nestor plot -o "$name.svg" -- "$name.csv"
    is_xml "./$name.svg"
    [[ $(grep -cF -- "$ODD" text.txt) == 2 && ! -e hit ]]
}

test_xdmf_takes_names_as_text() {
    cp "$ROOT"/tests/stored/2/rod.* .
    local name=$ODD$QUOTES
    mkdir "./$name"
    nestor solve rod.yaml --json --output "./$name/$name.h5" >out.json
    [[ $(jq -r .output out.json) == "./$name/$name.h5" ]]
    is_xml "./$name/$name.xdmf"
    [[ $(<text.txt) == *"$name.h5:/solution/mean"* && ! -e hit ]]
    refuses 'XDMF cannot refer' solve rod.yaml -o $'bell\a.h5'
    refuses 'XDMF cannot refer' solve rod.yaml -o $'latin\xE9.h5'
}

test_exported_c_takes_names_as_text() {
    mkdir "./$ODD$QUOTES"
    cp "$ROOT"/tests/stored/2/decay.policy.h5 policy.h5
    "$MISSHAPE" policy.h5 /policy/seen $'text:*/\n#error closed ??/\n/* $NAME\\'
    nestor export policy.h5 --json -o "./$ODD$QUOTES/$ODD.c" >out.json
    gcc -std=c99 -Wall -Werror -c "./$ODD$QUOTES/$ODD.c" -o policy.o
    nm policy.o | grep -q " T $(jq -r .prefix out.json)_act$"
    refuses 'may not hold a quote' export policy.h5 -o 'a"b.c'
    [[ ! -e hit ]]
}

# The settings that a checkpoint stores must read back, with their files' names.
test_a_run_in_odd_folders_stops_and_resumes() {
    compile_quickly
    local name=$ODD$QUOTES
    mkdir -p "./$name" "cache/$name"
    cp "$ROOT"/tests/stored/2/bend.* "./$name"
    mv "./$name/bend.c" "./$name/$name.c"
    mv "./$name/bend.csv" "./$name/$name.csv"
    local run=(fit "./$name/bend.yaml" --set "model=$(jq -n --arg name "$name.c" '$name')"
        --set "data=$(jq -n --arg name "$name.csv" '$name')" --output "./$name.h5")
    export NESTOR_CACHE=cache/$name
    for _ in 1 2; do stop_early "${run[@]}"; done 2>/dev/null
    nestor "${run[@]}" 2>notes.txt >/dev/null
    grep -q resuming notes.txt
    [[ -s $name.h5 && $(find cache -name '*.build' -printf . ) == .. && ! -e hit ]]
}

test_the_compiler_takes_folders_as_text_and_its_work_is_cached() {
    compile_quickly
    printf '#!/bin/sh\necho >>calls\nexec "%s" "$@"\n' "$NESTOR_CC" >counting-cc
    chmod +x counting-cc
    local name=$ODD$QUOTES
    mkdir "./$name" "./$name/model" '<touch hit'
    echo '#define HEIGHT 7' >"./$name/model/height.h"
    printf '#include <nestor/model.h>\n#include "height.h"\nSTATE(a);\nINITIAL { x->a = HEIGHT; }\n' >"./$name/model/m.c"
    echo '{model: m.c, time: {horizon: 1}}' >"./$name/model/m.yaml"
    mkdir "./${name}scratch"
    for _ in 1 2; do
        NESTOR_CC=$PWD/counting-cc NESTOR_CACHE=cache TMPDIR=${name}scratch nestor simulate --force -- "$name/model/m.yaml"
    done
    [[ $(tail -1 m.simulate.csv) == 1,1,7 && $(wc -l <calls) == 2 ]]
    TMPDIR='<touch hit' nestor plot m.simulate.csv
    [[ ! -e hit && -z $(find "./${name}scratch" -mindepth 1 -name 'nestor*') ]]
}
