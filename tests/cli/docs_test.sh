# shellcheck shell=bash
# Runs the commands of README.md and docs/ as they are written there, each page in an empty folder.
# tests/docs has the reader of pages, and the programs that stand on PATH.

# The commands that cannot run here: a pattern for "PAGE: COMMAND", and the test or file that runs them.
ELSEWHERE=(
    '^installing.md: ' tests/cli/install_test.sh
    ': ctest ' Makefile
    ': (tar xf )?nestor-bundle' bundle.the_bundle_is_small_and_runs_from_anywhere_on_its_own_libraries
    ': (scancel |srun --mpi=list|sbatch .* \.\.\.$|jobs/sweep \[)' slurm.jobs_finish_on_a_cluster_even_if_requeued
    'STAND_IN_GPUS=1 build/nestor doctor' gpu.design_and_control_agree_with_the_cpu
    'nestor doctor( |$)' doctor.a_machine_with_no_gpu_is_checked_and_timed
    'nestor train .* --device gpu' gpu.a_sweep_is_one_graph_and_waits_no_more_for_being_longer
    'nestor check .* --target sm_' nvrtc.examples_compile_for_sm_90
)

# What is run. Of `make`, only the target is shown to exist. Anything else fails.
RUNNABLE='^((build/)?nestor|mpirun|sbatch|jobs/[a-z.]+|cd|cat|gcc|python3) '

# A synopsis, or a command that is only named, as one that can be run.
filled_in() {
    sed -E 's/ \[[^]]*\]//g; s/ COMMAND / check /; s/ (RUN|run)\.yaml/ pendulum.yaml/; s/ POLICY/ stored.h5/
        s/node1,node2/localhost/; s/^((build\/)?nestor [a-z]+)$/\1 --help/' <<<"$1"
}

# The files that a page takes for granted.
provide_for() {
    local word run example
    for word in $1; do
        [[ $word != *.yaml ]] || run=$word
        [[ ! -e ${word#*=} ]] || continue
        case $word in
        *.yaml) for example in "$ROOT"/examples/*/"$word"; do cp -n "${example%/*}"/* .; done ;;
        stored.h5) cp "$ROOT/tests/stored/1/line.policy.h5" stored.h5 ;;
        data=logged.csv) nestor simulate "$run" --set simulate.episodes=1 -o logged.csv ;;
        esac
    done
}

is_run_elsewhere() {
    local i runner
    for ((i = 0; i < ${#ELSEWHERE[@]}; i += 2)); do
        [[ $1 =~ ${ELSEWHERE[i]} ]] || continue
        runner=${ELSEWHERE[i + 1]}
        [[ -f $ROOT/$runner ]] || grep -q "^test_${runner#*.}()" "$ROOT/tests/cli/${runner%%.*}_test.sh" ||
            die "there is no $runner to run $1"
        return 0
    done
    return 1
}

run_command() {
    local page=$1 command=$2
    echo "$page: ${command%%$'\n'*}"
    if is_run_elsewhere "$page: $command"; then
        return
    elif [[ $command =~ ^([A-Z_]+=[^ ]*\ )*make(\ [^\;\&\|]*)?$ ]]; then
        (cd "$ROOT" && eval "${command/make/make --dry-run}") >/dev/null
    elif [[ ! $command =~ $RUNNABLE ]]; then
        die "no test runs '$command', of $page; see ELSEWHERE and RUNNABLE"
    elif [[ $command == *'<<'* ]]; then
        eval "$command"
    else
        command=$(filled_in "$command")
        provide_for "$command"
        eval "$command" >/dev/null </dev/null
    fi
}

# run_page FILE: in a new folder of its name.
run_page() (
    local page=${1##*/} commands command
    mapfile -d '' commands < <(awk -f "$ROOT/tests/docs/commands.awk" "$1")
    wait $!
    mkdir "$page.d"
    cd "$page.d" || exit
    ln -s "$ROOT/tests/docs/bin" build
    ln -s "$ROOT/jobs" jobs
    export FULL_SIZED=$NESTOR NESTOR=nestor PATH=$ROOT/tests/docs/bin:$PATH
    export OMPI_ALLOW_RUN_AS_ROOT{,_CONFIRM}=1 OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
    unset -f nestor
    compile_quickly
    for command in "${commands[@]}"; do
        run_command "$page" "$command"
    done
)

test_the_readme_runs_as_written() {
    skip_if_sanitized
    run_page "$ROOT/README.md"
    [[ -n $(find README.md.d -name '*.train.h5') ]]
}

test_the_tutorial_runs_as_written() {
    skip_if_sanitized
    run_page "$ROOT/docs/tutorial.md"
    cd tutorial.md.d/dosing || exit
    [[ $(wc -l <patient.csv) == 8 && -s policy.o && -s second.h5 ]]
}

test_the_other_pages_run_as_written() {
    skip_if_sanitized
    local page
    # These pages may show several ways to train one model.
    export ALTERNATIVES=1
    for page in "$ROOT"/docs/*.md; do
        [[ $page == */tutorial.md ]] || run_page "$page"
    done
    [[ -s pdes.md.d/burgers.solve.h5 && -s slurm.md.d/strong/nodes-8.json ]]
}

# fails_as_a_page PATTERN LINE...
fails_as_a_page() {
    local status=0
    printf '%s\n' "${@:2}" >page.md
    rm -rf page.md.d
    # In the background, since a condition would turn off the page's own `set -e`.
    run_page "$PWD/page.md" >log.txt 2>&1 &
    wait $! || status=$?
    [[ $status != 0 && $(<log.txt) == *"$1"* ]] || die "wanted '$1', got $status and: $(cat log.txt)"
}

# shellcheck disable=SC2016
test_a_wrong_or_unknown_command_on_a_page_is_caught() {
    skip_if_sanitized
    fails_as_a_page 'no test runs' 'Text.' '' '    frobnicate pendulum.yaml'
    fails_as_a_page 'has no option --fast' '```sh' 'nestor train pendulum.yaml --fast' 'nestor example' '```'
    fails_as_a_page "no command 'teach'" 'Use `nestor' 'teach` for this.'
    fails_as_a_page 'No rule to make target' 'Then `make bench-nothing`.'
    fails_as_a_page 'pendulum.c:2' '```c' '#include <nestor/model.h>' 'oops x;' '```' \
        '```yaml' 'model: pendulum.c' '```' '' '    nestor check pendulum.yaml'
}
