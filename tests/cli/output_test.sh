# shellcheck shell=bash
# What is written, and what is never overwritten.

test_outputs_are_replaced_only_with_force() {
    echo precious >line.train.h5
    refuses '^line.train.h5: this file exists' train line.yaml
    refuses 'an input of the run' simulate line.yaml -o line.c --force
    mkfifo pipe
    refuses 'must be a plain file' simulate line.yaml -o pipe --force
    refuses 'is impossible' train line.yaml --force --set 'priors.slope=normal(0, -1)'
    nestor train line.yaml --force "${TINY[@]}"
    h5ls line.train.h5/policy/weights
    refuses 'an input of the run' evaluate line.yaml --policy line.train.h5 -o line.train.h5 --force

    echo mine >pendulum.yaml
    refuses 'pendulum.yaml: this file exists' example pendulum .
    nestor example pendulum . --force
    cmp pendulum.yaml "$ROOT/examples/pendulum/pendulum.yaml"
}

test_a_failed_write_keeps_the_old_output() {
    nestor train line.yaml "${TINY[@]}"
    nestor simulate line.yaml
    (
        # The compiled model is held in a file in memory, which must fit.
        ulimit -f 4000
        trap '' XFSZ
        ends_with 1 'cannot write: File too large' simulate line.yaml --force --set simulate.episodes=20000
        ends_with 1 'cannot write: File too large' train line.yaml --force "${TINY[@]}" \
            --set train.iterations=1 --set train.policy.recurrent=400
    )
}

test_a_policy_must_fit_the_run() {
    nestor train line.yaml "${TINY[@]}"
    local policy=(--policy line.train.h5)
    refuses 'this policy sees \(height\), but the model has \(angle, velocity\)' evaluate pendulum.yaml "${policy[@]}"
    refuses "was trained with 'place' in \[-1, 1\]" simulate line.yaml "${policy[@]}" --set 'actions.place=[0, 1]'
    refuses 'was trained for 8 steps' simulate line.yaml "${policy[@]}" --set time.horizon=9
    head -c 20000 line.train.h5 >cut.h5
    refuses '^cut.h5: .*cut short' simulate line.yaml --policy cut.h5
    h5copy -i line.train.h5 -o foreign.h5 -s /policy -d /policy
    refuses 'Nestor did not write it' simulate line.yaml --policy foreign.h5
}

test_simulated_episodes_with_a_seen_state() {
    nestor simulate pendulum.yaml --set simulate.episodes=40 --set 'actions.torque={range: [0.01, 1], scale: log}'
    [[ $(head -1 pendulum.simulate.csv) == time,episode,angle,velocity,torque,mass,length ]]
    # A row's action drives the next row: the standardised surprises must be standard normal.
    awk -F, 'NR > 1 && $1 > 0 {
            mean = v + 0.05 * (-1.5 * 9.81 / $7 * sin(q) + 3 * (u - 0.1 * v) / ($6 * $7 * $7))
            squares += ($4 - mean)^2 / 5e-4; low += u < 0.1; bad += u < 0.01 || u > 1; n++ }
        { q = $3; v = $4; u = $5 }
        END { printf "{\"n\": %d, \"squares\": %f, \"low\": %f, \"bad\": %d, \"last\": \"%s\"}",
                     n, squares / n, low / n, bad, $1 " " $2 " " $5 }' pendulum.simulate.csv >table.json
    holds table.json '.n == 2000 and .bad == 0 and .last == "2.5 40 "
        and (.squares - 1 | fabs) < 4 * (2 / .n | sqrt) and (.low - 0.5 | fabs) < 2 / (.n | sqrt)'
}

test_simulated_episodes_with_no_state_or_a_hidden_one() {
    nestor simulate line.yaml --set parameters.intercept=1 --set parameters.slope=2 --set parameters.noise=0
    [[ $(head -1 line.simulate.csv) == time,episode,height,place ]]
    awk -F, 'NR > 1 && ($1 != NR - 1 || ($3 - 1 - 2 * $4)^2 > 1e-28) { exit 1 }' line.simulate.csv

    # Counters start again after each observation, and an observation that is not set is blank.
    nestor simulate outbreak.yaml
    [[ $(head -1 outbreak.simulate.csv) == time,episode,reports,elapsed,susceptible,infected,cases,clock,reward ]]
    awk -F, -v left=990 'NR > 1 {
            if ($1 != 7 * (NR - 1) || left - $5 != $7 || $3 > $7 || ($8 - 7)^2 > 1e-20) exit 1
            if (($4 == "") != ($1 > 20) || $9 != ($1 == 28 ? -$6 : 0)) exit 1
            left = $5 }
        END { if (NR != 5 || left > 900) exit 1 }' outbreak.simulate.csv
}

# Training sees too few parameter values to meet the bad one; the closing evaluation sees many.
test_a_fault_in_the_closing_evaluation_keeps_the_policy() {
    local status=0
    sed 's/p->noise))/p->noise * sqrt(4.5 - p->slope)))/' line.c >rare.c
    nestor train line.yaml --set model=rare.c --set parameters.noise=1 --set train.iterations=1 \
        --set train.trajectories=2 2>error.txt || status=$?
    [[ $status == 1 ]]
    grep -q '^rare.c:9: invalid arguments .* its policy is in line.train.h5' error.txt
    nestor simulate line.yaml --policy line.train.h5
}
