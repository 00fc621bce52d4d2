# shellcheck shell=bash
# Files that released versions wrote, by format version, must open whole.

test_version_1_policies_and_checkpoints_open() {
    cp "$ROOT"/tests/stored/1/* .
    nestor simulate line.yaml --policy line.policy.h5 --set simulate.episodes=3
    paste -d, line.simulate.csv line.episodes.csv |
        awk -F, 'NR > 1 { for (i = 1; i <= NF / 2; i++) if (($i - $(i + NF / 2))^2 > 1e-8) exit 1 }'
    cp line.checkpoint.h5 line.train.h5.checkpoint
    nestor train line.yaml --json >out.json
    holds out.json '.resumed_from > 0 and .iterations == 300'
    nestor plot line.evaluation.h5 -o line.svg
    grep -q '>height' line.svg
}

test_version_2_policies_checkpoints_and_evaluations_open() {
    cp "$ROOT"/tests/stored/2/* .
    for policy in decay lever; do
        nestor act $policy.policy.h5 --run $policy.yaml <$policy.seen.csv | paste -d, - $policy.actions.csv |
            awk -F, '($1 - $2)^2 > 1e-6 || $1 == "" { exit 1 }'
    done
    cp lever.checkpoint.h5 lever.train.h5.checkpoint
    nestor train lever.yaml --json >out.json
    holds out.json '.resumed_from > 0 and .iterations == 100'
    nestor plot decay.evaluation.h5 -o decay.svg
    grep -q 'belief about rate' decay.svg
}

test_version_2_solutions_and_their_checkpoints_open() {
    cp "$ROOT"/tests/stored/2/* .
    cp rod.solve-checkpoint.h5 resumed.h5.checkpoint
    nestor solve rod.yaml -o resumed.h5 2>notes.txt >/dev/null
    grep -q resuming notes.txt
    h5diff --delta 1e-6 rod.solve.h5 resumed.h5 /solution
    cp rod.fit-checkpoint.h5 rod.fit.h5.checkpoint
    nestor fit rod.yaml --json 2>notes.txt >out.json
    grep -q resuming notes.txt
    holds out.json .converged
    nestor plot rod.solve.h5 -o rod.svg
    grep -q 'with its 95% band' rod.svg
}

test_version_2_results_and_checkpoints_on_data_open() {
    cp "$ROOT"/tests/stored/2/* .
    local run=(nile.yaml --json --set data=years.csv --set 'filter={particles: 64, replicates: 2}' --set islands.size=32)
    cp years.filter-checkpoint.h5 nile.filter.h5.checkpoint
    nestor filter "${run[@]}" >out.json
    holds out.json '.particle_steps == 2 * 64 * 4'
    is_near out.json .log_likelihood -79 2
    cp years.fit-checkpoint.h5 nile.fit.h5.checkpoint
    nestor fit "${run[@]}" --set 'fit={particles: 64, paths: 2}' 2>notes.txt >out.json
    grep -q resuming notes.txt
    is_near out.json .log_evidence -79 2
    nestor fit "${run[@]}" --set 'fit={method: pmmh, warmup: 20, iterations: 30, paths: 2}' -o years.fit.h5 >out.json
    holds out.json '.draws == 120'
    nestor simulate nile.yaml --set priors_from=years.fit.h5.after-20 --set 'priors={}' --set 'parameters={}' --set time.horizon=1
    nestor plot years.smooth.h5 -o years.svg
    grep -q level years.svg
    nestor plot years.filter.h5 -o sample.svg
    grep -q 'effective sample size' sample.svg
    refuses 'this score holds nothing to draw' plot years.score.h5
}

# The heights at the start of the first flight, and at the end of each.
test_version_2_checkpoints_of_the_other_filters_open() {
    compile_quickly
    cp "$ROOT"/tests/stored/2/* .
    for method in enkf transport twisted; do
        cp glider.$method-checkpoint.h5 $method.h5.checkpoint
        nestor filter glider.yaml --set filter.method=$method -o $method.h5 2>notes.txt >/dev/null
        grep -q resuming notes.txt
        holds <(numbers $method.h5 /states/mean) '[.[0] - 10.5, .[18] - 8.9, .[27] - 9.85 | fabs < 0.5] | all'
    done
}

test_version_2_fits_of_functions_and_their_checkpoints_open() {
    compile_quickly
    cp "$ROOT"/tests/stored/2/* .
    nestor plot bend.fit.h5 -o bend.svg
    grep -q 'its argument' bend.svg
    cp bend.fit-checkpoint.h5 resumed.h5.checkpoint
    nestor fit bend.yaml --json -o resumed.h5 2>notes.txt >out.json
    grep -q resuming notes.txt
    holds out.json '.method == "conjugate" and .draws == 12 and .parameters.process_sd.estimate > 0'
}
