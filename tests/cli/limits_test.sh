# shellcheck shell=bash
# The limits in docs/files.md. Time that grew with the square of these inputs would pass the limit
# on CPU seconds many times over.

# repeated COUNT TEXT: with & for the number of each.
repeated() {
    seq "$1" | sed "s/.*/$2/" | tr -d '\n' | tr '|' '\n'
}

test_run_files_past_a_limit_are_refused_at_once() {
    skip_if_sanitized
    ulimit -t 3
    head -c 3000000 /dev/zero | tr '\0' '[' >deep.yaml
    refuses '^deep.yaml:1: a run file may hold' check deep.yaml
    { repeated 17 '{a: ' && repeated 17 '}'; } >deep.yaml
    refuses '^deep.yaml:1: .*nested 16 deep' check deep.yaml
    refuses '^--set: .*nested 16 deep' check line.yaml --set "filter.against$(repeated 50000 .a)=1"
    { echo 'a0: &a0 [1, 1]' && for i in $(seq 14); do echo "a$i: &a$i [$(repeated 9 "*a$((i - 1)),")]"; done; } >many.yaml
    refuses '^many.yaml:[0-9]: a run file may hold' check many.yaml
    { printf 'a: &a ' && repeated 100000 xxxxxxxxxx && printf '\nb: [%s]' "$(repeated 100000 '*a,')"; } >fat.yaml
    refuses '^fat.yaml:2: a run file may hold' check fat.yaml
    { echo 'model: a' && repeated 200000 '|' && echo ' b'; } >blank.yaml
    refuses '^blank.yaml:50.: .*500 blank lines in a row' check blank.yaml
    repeated 100000 '%TAG !a&! b|' >tags.yaml
    refuses '^tags.yaml:50.: .*directives' check tags.yaml
    printf '%%\xF6\x9B\x9E\x92a\n' >beyond.yaml
    refuses '^beyond.yaml:1: .*save it as UTF-8' check beyond.yaml

    # Just within them, the file is read to its end.
    { echo 'parameters:' && repeated 95000 '  a&: \&a& 1|' && repeated 95000 '  b&: *a&|' && echo 'sede: 1'; } >long.yaml
    refuses "^long.yaml:190002: unknown key 'sede'" check long.yaml
}

test_large_files_are_refused_unread() {
    skip_if_sanitized
    ulimit -t 3 -v 1500000
    mkdir large
    truncate -s 4000001 large/text
    truncate -s 2000000001 large/file
    local arguments status
    while read -ra arguments; do
        status=0
        OMP_NUM_THREADS=1 nestor "${arguments[@]}" 2>stderr.txt || status=$?
        [[ $status == 2 && $(<stderr.txt) == *'over the limit of '[24]' '[MG]B* ]] || die "${arguments[*]}: $(<stderr.txt)"
    done <<'END'
check large/text
check line.yaml --set model=large/text
filter nile.yaml --set data=large/file
act large/file
END
}

test_wide_tables_take_linear_time() {
    skip_if_sanitized
    compile_quickly
    printf '#include <nestor/model.h>\nOBSERVATION(y[4096]);\nOBSERVE {}\n' >wide.c
    echo '{model: wide.c, data: wide.csv}' >wide.yaml
    ulimit -t 5
    # An unnamed first column is compared with every other, and the mistake is met last.
    { repeated 4096 ';y[&]' | sed 's/4096/0/' && echo; } >wide.csv
    local row
    row=$(repeated 4096 ';1')
    for i in $(seq 200); do echo "$i$row"; done >>wide.csv
    echo "x$row" >>wide.csv
    refuses "^wide.csv:202: 'x' .* is not a time" filter wide.yaml

    { repeated 200000 'note&,' && printf 'year,flow\n1,2\n'; } >long.csv
    refuses '^long.csv:1: a header may hold at most 1048575 bytes' filter nile.yaml --set data=long.csv
    printf 'river,year,flow\n%s,1,2\n' "$(repeated 1001 a)" >label.csv
    refuses '^label.csv:2: .*at most 1000 bytes' filter nile.yaml --set 'data={file: label.csv, group: river}'
}

test_act_goes_on_after_a_line_that_is_too_long() {
    cp "$ROOT"/tests/stored/2/decay.* .
    nestor act decay.policy.h5 <decay.seen.csv >clean.csv
    if { head -c 1048576 /dev/zero | tr '\0' 1 && echo && cat decay.seen.csv; } | nestor act decay.policy.h5 >actions.csv 2>log.txt; then
        die "the line was taken"
    fi
    grep -q '^stdin:1: a line may hold at most 1048575 bytes' log.txt
    cmp clean.csv actions.csv
}
