# shellcheck shell=bash
# Completion of nestor's commands, options, examples and files, for bash.

_nestor_options() {
    local run='--set --seed --threads --device' writes='--output --force' job=--progress
    case $1 in
    train | filter | smooth | fit | score | solve) echo "$run $job $writes" ;;
    evaluate | simulate) echo "$run $job $writes --policy --design" ;;
    act) echo "$run --run --policy --log" ;;
    export | plot) echo "$writes" ;;
    check) echo "$run $job --target" ;;
    doctor) echo "$run $job" ;;
    example) echo --force ;;
    esac
    echo --json --help
}

_nestor_words() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2")
}

_nestor_files() {
    compopt -o filenames -o plusdirs 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -X "!$1" -- "$2")
}

_nestor() {
    local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]}
    local commands='train evaluate simulate filter smooth fit score solve act export plot check doctor example'
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _nestor_words "$commands --help --version" "$word"
        return
    fi
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    case $command:$previous:$word in
    *:--device:*) _nestor_words 'auto cpu gpu' "$word" ;;
    *:--set:* | *:--seed:* | *:--threads:* | *:--target:*) ;;
    *:--policy:*) _nestor_files '*.h5*' "$word" ;;
    *:--run:*) _nestor_files '*.y*ml' "$word" ;;
    *:--output:* | *:-o:* | *:--progress:* | *:--log:* | *:--design:*) _nestor_files '*' "$word" ;;
    *:*:-*) _nestor_words "$(_nestor_options "$command")" "$word" ;;
    example:example:*) _nestor_words "$("$program" example 2>/dev/null | cut -d' ' -f1)" "$word" ;;
    act:*) _nestor_files '*.@(h5*|y*ml)' "$word" ;;
    export:*) _nestor_files '*.h5*' "$word" ;;
    plot:* | example:*) _nestor_files '*' "$word" ;;
    *)
        # After `--set key=`, the value may be any file.
        if [[ ${COMP_WORDS[COMP_CWORD - 1]} == = || ${COMP_WORDS[COMP_CWORD]} == = ]]; then
            _nestor_files '*' "$word"
        else
            _nestor_files '*.y*ml' "$word"
        fi
        ;;
    esac
}

complete -F _nestor nestor
