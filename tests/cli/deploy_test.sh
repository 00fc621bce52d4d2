# shellcheck shell=bash
# `act`, `export` and `plot`.

QUICK=(--force --set train.iterations=25 --set train.trajectories=32 --set evaluate.episodes=3
    --set evaluate.contrasts=0 --set evaluate.samples=16 --set evaluate.particles=16 --set evaluate.baselines=[])

# rows FILE DATASET WIDTH: an array of a result, as CSV with blanks for NaN.
rows() {
    h5dump -d "$2" -y -w 1 -m %.17g -o values.txt "$1" >/dev/null
    tr -s ', \n' '\n' <values.txt | sed '/^$/d; s/-\?nan//' | awk -v n="$3" '{ printf "%s%s", $0, NR % n ? "," : "\n" }'
}

# Two tables of numbers agree to single precision, and are not all one value.
agree() {
    [[ $(wc -l <"$1") == $(wc -l <"$2") && $(sort -u "$1" | wc -l) -gt 2 ]] || die "$(paste "$1" "$2")"
    paste -d, "$1" "$2" | awk -F, '{ for (i = 1; i <= NF / 2; i++)
        if (!(($i - $(i + NF / 2))^2 < 1e-8 * (1 + $i^2))) exit 1 }' || die "$(paste "$1" "$2")"
}

# same_actions RUN SEEN ACTIONS HORIZON SETTING...: in evaluate, in act, and from exported C.
same_actions() {
    local run=$1 seen=$2 actions=$3 horizon=$4
    shift 4
    nestor train "$run" "${QUICK[@]}" --set time.horizon="$horizon" "$@" -o policy.h5
    nestor evaluate "$run" "${QUICK[@]}" --set time.horizon="$horizon" "$@" --policy policy.h5 -o scores.h5
    rows scores.h5 /policy/actions "$actions" >evaluate.csv
    rows scores.h5 /policy/outcomes "$seen" | awk -v n="$horizon" '1; NR % (n + 1) == 0 { print "reset" }' >seen.csv
    nestor act policy.h5 <seen.csv >act.csv
    nestor export policy.h5 -o policy.c --force
    gcc -std=c99 -O2 -Wall -Wextra -Wconversion -pedantic -Werror -c policy.c
    gcc -I. "$ROOT/tests/programs/drive_export.c" policy.o -lm -o exported
    ./exported <seen.csv >exported.csv
    agree evaluate.csv act.csv
    agree act.csv exported.csv
}

test_act_and_exported_c_give_the_actions_of_evaluate() {
    same_actions rover.yaml 5 1 6 --set 'train.policy={recurrent: [9, 5], head: [11, 3]}'
    same_actions lqg.yaml 1 1 9 --set train.policy.kind=linear
    same_actions lever.yaml 1 1 5 --set train.policy.kind=feedforward
    same_actions lqg.yaml 1 1 9 --set train.policy.kind=static
    same_actions dosing.yaml 1 2 4
    # It calls nothing but libm, and whatever it is fed it keeps within its bounds.
    if nm -u policy.o | grep -vE ' (asinhf|exp|log|fm(in|ax)f?|mem(set|cpy)|__stack_chk_fail)$'; then
        die "the export needs these too"
    fi
    printf '\ninf\n-1e308\nnan\nreset\n5\n1e308\n-inf\ninf\n' | ./exported >wild.csv
    awk -F, '!($1 >= 0 && $1 <= 400 && $2 >= 0.25 && $2 <= 12) { exit 1 } END { exit NR != 8 }' wild.csv
    refuses 'policy.c: this file exists' export policy.h5 -o policy.c
    refuses 'must end in .c' export policy.h5 -o policy.h
    nestor export policy.h5 -o '2 odd*$ name.c' --json >odd.json
    holds odd.json '.prefix == "policy_2_odd___name"'
    gcc -c ./2\ odd*.c
}

test_act_refuses_a_malformed_line_and_keeps_its_state() {
    nestor train light-dark.yaml "${QUICK[@]}" --set time.horizon=4 -o policy.h5
    printf '1,2\n0.5,\nNA,NaN\n3,4\nreset\n1,2\n' | nestor act policy.h5 >clean.csv
    [[ $(wc -l <clean.csv) == 5 && $(head -1 clean.csv) == $(tail -1 clean.csv) ]]
    printf '\xEF\xBB\xBFSeen_East, seen_north\r\n "1" , 2e0 \r\n1/2;na\r\nNA\t\r\n3,4,\r\n RESET ,\r\n1,2' | nestor act policy.h5 >saved.csv
    cmp clean.csv saved.csv

    local status=0
    printf '1,2\n7\n\n7,east\n7,5;8\ninf,1\n"7,8\n0.5,\n7\0,8\nNA,NaN\n3,4\n5,6\n7,8\nreset\n1,2\n' |
        nestor act policy.h5 >messy.csv 2>log.txt || status=$?
    cmp clean.csv messy.csv
    [[ $status == 2 && $(grep -o '^stdin:[0-9]*' log.txt | cut -d: -f2 | xargs) == '2 3 4 5 6 7 9 13' ]] || die "$(cat log.txt)"
    grep -q "stdin:4: 'east' is not a finite number for seen_north" log.txt
    grep -q 'stdin:13: the episode is over' log.txt

    # Each answer comes before the next line is sent.
    coproc nestor act policy.h5
    local answer
    echo 1,2 >&"${COPROC[1]}"
    read -rt 60 answer <&"${COPROC[0]}"
    [[ $answer == $(head -1 clean.csv) ]]
}

test_a_policy_that_reads_a_belief_needs_its_model() {
    nestor train lever.yaml "${QUICK[@]}" --set train.policy.kind=attention -o policy.h5
    refuses 'add --run' act policy.h5
    refuses 'cannot be exported' export policy.h5
    refuses 'reads a belief about \(reversed\), but the model has \(\)' act policy.h5 --run lever.yaml --set 'priors.reversed=bernoulli(1)'
    printf '2\n2.5\n\n1\n' | nestor act policy.h5 --run lever.yaml >actions.csv
    [[ $(wc -l <actions.csv) == 4 ]]
    if printf '2\n2.5\n1\n1\n' | nestor act policy.h5 --run lever.yaml --set time.horizon=1 >short.csv; then
        die "the episode went on past its end"
    fi
    [[ $(cat short.csv) == $(head -1 actions.csv) ]]
    # A value is the truth, of which the policy is not told.
    nestor simulate lever.yaml --policy policy.h5 --set parameters.reversed=1 --set simulate.episodes=20
    awk -F, 'NR > 1 && $NF != 1 { exit 1 }' lever.simulate.csv
}

test_plot_draws_curves_episodes_and_beliefs() {
    nestor train lqg.yaml "${QUICK[@]}" --set time.horizon=20
    nestor evaluate lqg.yaml "${QUICK[@]}" --set time.horizon=20 --policy lqg.train.h5
    nestor plot lqg.train.h5
    [[ $(head -c 4 lqg.train.plot.png | tail -c 3) == PNG ]]
    nestor plot lqg.evaluate.h5 -o episodes.svg
    for title in reading push reward 'belief about velocity' truth; do
        grep -q ">$title" episodes.svg || die "no $title"
    done
    # The band holds the truth about nine times in ten.
    for column in low high truth; do
        rows lqg.evaluate.h5 /policy/belief_$column 1 >$column.csv
    done
    paste -d, truth.csv low.csv high.csv |
        awk -F, '{ held += $2 <= $1 && $1 <= $3 } END { exit !(NR == 126 && held > 95 && held < NR) }'

    # Names are text, whatever they hold.
    local odd="it's \`touch hit\` \$x @y.csv"
    nestor simulate rover.yaml --set simulate.episodes=11 -o "$odd"
    sed -i "1s/odometer/'\`touch hit\`';system('touch hit');'/" "$odd"
    nestor plot "$odd" -o table.svg
    [[ ! -e hit ]]
    grep -q 'touch hit' table.svg

    refuses 'exists' plot lqg.train.h5
    refuses 'must end in .png or .svg' plot lqg.train.h5 -o curve.pdf
    refuses 'not a result' plot lqg.yaml
    printf 'time,episode,a\n0,1,2\n1,1,x\n' >bad.csv
    refuses "^bad.csv:3: 'x' is not a number" plot bad.csv
}

test_series_are_named_in_pictures_and_in_the_table_of_states() {
    printf '%s\n' 'day,river,flow' '2024-02-28,"a, ""b""",1100' '2024-02-29 13:05:30.25,"a, ""b""",#N/A' \
        '2024-02-28,=1+1,900' '2024-03-01,=1+1,950' >rivers.csv
    nestor filter nile.yaml --set filter.method=kalman --set 'data={file: rivers.csv, group: river}' \
        --set time.step=1 --set filter.forecast=1 -o rivers.h5
    nestor plot rivers.h5 -o rivers.svg
    grep -qF '>=1+1<' rivers.svg
    grep -qF '>a, "b"<' rivers.svg
    grep -q 'rgb(213, *94, *0)' rivers.svg

    nestor export rivers.h5
    [[ $(head -1 rivers.export.csv) == 'time,series,is_forecast,"level.mean","level.sd","level.q0.025",'* ]]
    grep -q '^2024-02-29 13:05:30.250,"a, ""b""",0,.*,,' rivers.export.csv
    grep -q "^2024-03-01,\"'=1+1\",0,.*,950," rivers.export.csv
    [[ $(grep -c '",1,' rivers.export.csv) == 2 ]]
    sed '1d; s/.*",[01],//' rivers.export.csv | cut -d, -f1 >means.csv
    rows rivers.h5 /states/mean 1 >stored.csv
    agree means.csv stored.csv
    refuses 'exists' export rivers.h5
    refuses 'must end in .csv' export rivers.h5 -o rivers.c

    # More series than a model may have fields.
    { echo year,river,flow && seq -f '1,r%g,1000' 5000; } >many.csv
    nestor filter nile.yaml --set filter.method=kalman --set 'data={file: many.csv, group: river}' -o many.h5
    nestor plot many.h5 -o many.svg
    grep -q 'first 4 of 5000 series' many.svg
    nestor export many.h5
    [[ $(wc -l <many.export.csv) == 5001 ]]
}

test_an_axis_of_positive_values_stops_at_zero() {
    printf 'time,episode,a\n0,1,0\n1,1,7\n2,1,0.01\n' >peak.csv
    nestor plot peak.csv -o peak.svg
    grep -q '>7<' peak.svg
    ! grep -q '>-[0-9]' peak.svg || die "a tick is below zero"
}

test_a_solution_is_drawn_with_its_measurements() {
    cp "$ROOT"/tests/stored/2/rod.{c,csv,yaml} .
    echo 0.9,0.75,0.3 >>rod.csv
    nestor solve rod.yaml
    for name in t x value; do rows rod.solve.h5 /measurements/$name 1 >$name.csv; done
    paste -d, t.csv x.csv value.csv >stored.csv
    sed 1d rod.csv >given.csv
    agree stored.csv given.csv
    nestor plot rod.solve.h5 -o rod.svg
    for text in 'u, with its measurements' 'x = 0.25' 'measured u, less'; do
        grep -q ">$text" rod.svg || die "no $text"
    done
}
