# shellcheck shell=bash
# Reading data and inputs. The Kalman filter stands behind most of these, since it is exact.

KALMAN=(nile.yaml --set filter.method=kalman --set data=saved.csv --force)
NILE=-638.8124474284

gives() {
    nestor filter "${KALMAN[@]}" --json "${@:2}" >out.json || die "refused:"$'\n'"$(head -5 saved.csv)"
    is_near out.json .log_likelihood "$1" 1e-8
}

test_files_as_people_save_them_give_the_clean_result() {
    local edit
    while read -r edit; do
        sed -E "$edit" nile.csv >saved.csv
        gives $NILE
    done <<'END'
1s/^/\xEF\xBB\xBF/
s/$/\r/
s/([^,]+)/"\1"/g
s/([^,]+)/ \1  /g
s/([^,]+)/ " \1" /g
1s/.*/Year,FLOW/
s/,/;/
s/,/\t/
s/,/;/; 2,$s/$/,0/
s/$/,/
2,$s/$/,/
5s/$/\n\n,\n \n/
1i The Nile at Aswan, 1871-1970\n
1i Flow
1i sep=;\n"The ""Nile""";;
1s/^/# /
9i # the dam was built
1s/$/,note/; 2,$s/$/,"a, b\nc"/
2,$s/$/e0/
END
    tr '\n' '\r' <nile.csv >saved.csv
    gives $NILE
    head -c -1 nile.csv >saved.csv
    gives $NILE
    awk -F, '{ print (NR > 1 ? NR : "") "," $2 "," $1 }' nile.csv >saved.csv
    gives $NILE --set time.column=YEAR
    refuses '^saved.csv:1: the first column has no name' filter "${KALMAN[@]}"
}

test_what_is_ambiguous_or_wrong_names_its_line() {
    local edit pattern
    while IFS='|' read -r edit pattern; do
        sed -E "$edit" nile.csv >saved.csv
        refuses "^saved.csv:$pattern" filter "${KALMAN[@]}"
    done <<'END'
1s/flow/flwo/|1: there is no column 'flow' .*year, flwo
1d|1: there is no column 'flow'
s/,/ /|1: .*Separate columns with commas
s/(.*),(.*)/\2,\1/|1: the first column must be the time
s/(,.*)/\1\1/|1: columns 2 and 3 are both named
2,$d|1: there are no rows
d|1: this file is empty
4s/^1873/1872/|4: the time 1872 is repeated from line 3
4s/^1873/1860/|4: the time 1860 is earlier than 1872, on line 3
4,$d; 2s/^1871/-1e308/; 3s/^1872/1e308/|3: the times are too far apart
4s/^1873//|4: '' in the column year is not a time
2s/^1871/01\/02\/1871/|2: .* is not a time
4d|4: this row comes 2 after the last.*set time.step
4s/,.*//|4: this row has 1 value,
4s/$/,5/|4: this row has 3 values
4s/,/,"/|4: a quote here is not closed
4s/,.*/,n.a./|4: 'n.a.' in the column flow is not a finite number
4s/,.*/,1\/2/|4: '1/2' in the column flow
4s/,.*/,inf/|4: 'inf' in the column flow
s/,/;/; 4s/;.*/;1,120/|4: .*thousands or decimals
s/,/;/; 4s/;.*/;1.120/|4: .*thousands or decimals
4s/^1873/#REF!/|4: '#REF!' in the column year is not a time
1s/.*/row,time,flow/; 2,$s/^/1,/|1: the time may be the first column, or
END
    iconv -t UTF-16 nile.csv >saved.csv
    refuses '^saved.csv:1: this is not plain text' filter "${KALMAN[@]}"
    refuses 'cannot read missing.csv' filter "${KALMAN[@]}" --set data=missing.csv
}

test_missing_values_are_skipped() {
    awk -F, -v OFS=, '(NR > 21 && NR <= 41) || (NR > 61 && NR <= 81) { $2 = NR % 3 ? (NR % 2 ? "NA" : "NaN") : (NR % 2 ? "#N/A" : "") } 1' nile.csv >saved.csv
    gives -386.8537947329
    # A blank first row is the same as starting a year earlier.
    sed '2s/,.*/,/' nile.csv >saved.csv
    nestor filter "${KALMAN[@]}" --json >blank.json
    sed 2d nile.csv >saved.csv
    gives "$(jq .log_likelihood blank.json)" --set time.start=1871
}

test_dates_are_days() {
    local row=0 flow
    {
        echo date,flow
        for flow in $(tail -n +2 nile.csv | cut -d, -f2); do date -u -d "2024-01-01 + $((row++)) days" "+%F,$flow"; done
    } >saved.csv
    gives $NILE
    holds <(numbers nile.filter.h5 /states/time) '.[0] == 19723 and .[-1] == 19822'
    sed -i -E '2,$s/,/T01:30:00+01:30,/' saved.csv
    gives $NILE --set time.start=2024-01-01
    refuses 'times are dates, so write time.start as one' filter "${KALMAN[@]}" --set time.start=0
    sed -i '4s/01-03/02-30/' saved.csv
    refuses '^saved.csv:4: .* is not a time' filter "${KALMAN[@]}"
}

test_series_are_independent() {
    awk -F, 'NR == 1 { print "river," $0; next } { print "white," $0; print "blue," $1 + 0.5 "," $2 }' nile.csv >saved.csv
    gives "2 * $NILE" --set data.group=river
    holds out.json '.series == 2 and .rows == 200'
    nestor smooth nile.yaml --json --set 'data={file: saved.csv, group: river}' --set smooth.particles=2000 >out.json
    is_near out.json .log_likelihood "2 * $NILE" '4 * .stderr'
    holds <(numbers nile.smooth.h5 /states/mean) '[.[0, 100] - 1110.5, .[99, 199] - 798.4 | fabs < 5] | all'
    refuses "there is no column 'lake' for data.group" filter "${KALMAN[@]}" --set data.group=lake
    sed '4s/white/White./' saved.csv >slip.csv
    nestor filter "${KALMAN[@]}" --set 'data={file: slip.csv, group: river}' --set time.step=1 2>notes.txt >/dev/null
    grep -q "'White.' and 'white' are taken as two series" notes.txt
    cut -d, -f2- saved.csv >mixed.csv
    sed -i 's/\.5,/,/' mixed.csv
    refuses 'repeated from line 2; .*group' filter "${KALMAN[@]}" --set data=mixed.csv
}

# Each row's state is passed, rained, pushed and steps.
test_counters_inputs_actions_and_sub_steps_follow_the_rules() {
    nestor filter ledger.yaml --json >out.json
    holds <(numbers ledger.filter.h5 /states/mean) 'map(. * 1e9 | round / 1e9) == [0,0,0,0, 70,21,7,7, 70,91,21,14, 70,210,21,21]'
    is_near out.json .log_likelihood '-1 - (2 | log) - 3 * 0.9189385332' 1e-6
    nestor filter ledger.yaml --force --set inputs.interpolate=hold --set inputs.file=ledger.csv --set time.step=2 >/dev/null
    holds <(numbers ledger.filter.h5 /states/mean) '.[12:] | map(. * 1e9 | round / 1e9) == [70,98,21,12]'
    sed /^14/d ledger.csv >gap.csv
    nestor filter ledger.yaml --force --set data=gap.csv 2>notes.txt >/dev/null
    grep -q 'gap.csv:4: the counters run for 14' notes.txt

    head -4 ledger.csv >early.csv
    refuses '^early.csv:1: the inputs are known from t = 0 to 14, but the run needs them from 0 to 21' filter ledger.yaml --set inputs=early.csv
    refuses 'known from t = 0 to 21, .* from 0 to 28' filter ledger.yaml --set filter.forecast=1
    sed 2d ledger.csv >late.csv
    refuses 'COUNTERS need a time to count from' filter ledger.yaml --set data=late.csv --set 'time={step: 1}'
    sed '3s/,2,/,,/' ledger.csv >idle.csv
    refuses '^idle.csv:3: the action push is missing' filter ledger.yaml --set data=idle.csv

    local episodes=(--set 'time={interval: 7, horizon: 3, step: 1}' --set 'actions.push=[1, 1]' --set inputs=ledger.csv)
    nestor simulate ledger.yaml "${episodes[@]}" >/dev/null
    [[ $(tail -1 ledger.simulate.csv) == *,70,210,21,21 ]]
    nestor filter ledger.yaml "${episodes[@]}" --force --set data=ledger.simulate.csv >/dev/null
    holds <(numbers ledger.filter.h5 /states/mean) '.[12:] | map(round) == [70,210,21,21]'
    refuses 'run needs them from 0 to 28' simulate ledger.yaml "${episodes[@]}" --set time.horizon=4 --force
}

# The surprises are 0.5, 0.25 and -1. Without the third row, the last is -0.875 with variance 1.25.
test_a_seen_state_is_scored_exactly_and_may_have_gaps() {
    nestor filter wander.yaml --json >out.json
    is_near out.json .log_likelihood '-0.65625 - 3 * 0.9189385332' 1e-9
    sed -i 's/^2,4,/2,,/' wander.csv
    nestor filter wander.yaml --json --force >out.json
    is_near out.json .log_likelihood '-0.125 - 0.30625 - (1.25 | log) / 2 - 2 * 0.9189385332' '4 * .stderr'
    holds out.json '.stderr > 0 and .stderr < 0.005'
}

test_rows_without_a_state_need_no_time() {
    printf 'height,place\n1,0\n3.5,1\n,\n-1,-1\n' >heights.csv
    nestor filter line.yaml --json --set data=heights.csv --set 'parameters={intercept: 1, slope: 2, noise: 1}' >out.json
    is_near out.json .log_likelihood '-0.125 - 3 * 0.9189385332' 1e-6
}
