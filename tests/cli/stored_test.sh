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
