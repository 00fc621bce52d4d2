# shellcheck shell=bash
# What the tests of PDEs share.

# solve RUN [SETTING]...: leaves out.h5 and out.json. A setting with no dot is one of solve's.
solve() {
    local setting sets=()
    for setting in "${@:2}"; do
        [[ ${setting%%=*} == *.* || $setting =~ ^(data|grid)= ]] || setting=solve.$setting
        sets+=(--set "$setting")
    done
    nestor solve "$1.yaml" --json --force -o out.h5 --threads "${THREADS:-1}" "${sets[@]}" >out.json
}

# equation NAME TIME SOURCE: writes a model with no grid, and its run file.
equation() {
    printf '#include <nestor/pde.h>\n%s\n' "$3" >"$1.c"
    printf 'model: %s.c\ntime: %s\n' "$1" "$2" >"$1.yaml"
}

# arrays FILE PATH...: one JSON object, by the paths' last names. One that is absent is [0].
arrays() {
    local path present
    present=$(h5ls -r "$1")
    for path in "${@:2}"; do
        echo "{\"${path##*/}\": $([[ $present == *"$path "* ]] && numbers "$1" "$path" || echo '[0]')}"
    done | jq -s add
}

# against_exact FORMULA: scores out.h5 in score.json. The formula is jq, sees $t, $x, $y and $z, and
# gives each field in turn.
against_exact() {
    # shellcheck disable=SC2016
    arrays out.h5 /solution/{time,x,y,z,mean,sd} | jq '(1 | atan * 4) as $pi | . as $r |
        [.time[] as $t | .z[] as $z | .y[] as $y | .x[] as $x | ('"$1"')] as $exact |
        [range($exact | length) | [$r.mean[.] - $exact[.], $r.sd[.]]] | (map(.[0] | fabs) | max) as $error |
        map(select(.[1] > 0) | .[0] / .[1]) |
        {error: $error, covered: ((map(select(fabs < 1.96)) | length) / length), z: (map(. * .) | add / length | sqrt)}' >score.json
}

# agree FILE FILE FIGURE SHARE: they differ by at most that share of the largest value.
agree() {
    # shellcheck disable=SC2016
    holds <(echo "[$(numbers "$1" "$3"), $(numbers "$2" "$3")]" |
        jq '{figure: "'"$3"'", off: ((transpose | map(.[0] - .[1] | fabs) | max) / (.[0] | map(fabs) | max))}') ".off <= $4"
}
