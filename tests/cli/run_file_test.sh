# shellcheck shell=bash
# Run files and command lines, good and bad.

# shellcheck disable=SC2016
test_mistakes_name_their_line() {
    while IFS='|' read -r edit message; do
        edited "$edit"
        refuses "^edited.yaml:$message" train edited.yaml
    done <<'END'
s/^priors/prior/|3: unknown key 'prior'; did you mean 'priors'
s/horizon/horizn/|8: unknown key 'time.horizn'; did you mean 'horizon'
s/  objective/objective/|10: .*belongs indented under 'train:'
s/  length/  lenght/|5: .*no field 'lenght'; did you mean 'length'
/  length/d|3: the parameter 'length' has neither a value nor a prior
s/length/mass/|5: 'mass' is given twice
5s/0.1/-0.1/|5: the prior lognormal\(0, -0.1\) is impossible
5s/lognormal.*/uniform(2, 1)/|5: the prior uniform\(2, 1\) is impossible
5s/lognormal/lognorml/|5: .*did you mean 'lognormal'
5s/, 0.1//|5: .*has 1 argument; write lognormal\(meanlog, sdlog\)
5s/0.1/sd=0.1/|5: .*'sd=0.1' is not a number
5s/lognormal.*/1.5/|5: .*A known value goes under
4,5d; 3s/$/ {mass: lognormal(0, 0.1), length: lognormal(0, 0.1)}/|3: .*put it in quotes
4,5d; 3s/$/ {mass: lognormal(0, 0.1), length: lognormal(0, 0.2)}/|3: .*put it in quotes
4,5s/lognormal.*/1/; s/^priors/parameters/|3: every parameter is known
s/\[-1, 1\]/[1, -1]/|7: the bounds of 'torque' are reversed; write \[-1, 1\]
s/\[-1, 1\]/[-1, .inf]/|7: 'torque' needs a finite number
s/\[-1, 1\]/[-0,5, 0,5]/|7: the action 'torque' needs \[low, high\]
s/\[-1, 1\]/{range: [0, 1], scale: log}/|7: a log scale needs bounds above 0
/torque/d|1: the action 'torque' has no bounds
s/horizon: 50/horizon: 2.5/|8: time.horizon must be a whole number
s/, horizon: 50//|8: time.horizon is missing
s/interval: 0.05/interval: 0/|8: time.interval must be a number above 0
s/interval: 0.05/interval:0.05/|8: .*put a space after the colon
s/interval: 0.05/&, step: 0.01/|8: with 5 transitions in an interval the seen state has no density
s/information/informaton/|10: .*did you mean 'information'
s/^  torque/\ttorque/|7: this is not valid YAML
5s/, /,\xc2\xa0/|5: this line has a non-breaking space
s/pendulum.c/missing.c/|2: cannot read missing.c
$a solve: {order: 2}|11: 'solve' is only for a PDE
$a ---\nseed: 2|12: a second YAML document
$a seed: &loop [*loop]|11: the alias \*loop names no anchor
$a \  trajectories: 1e9|11: this run needs .* of memory .* lower train.trajectories
s/horizon: 50/horizon: 1e7/|8: this run needs .* of memory .* lower time.horizon
END
}

test_a_refusal_is_printed_once_on_any_rank_count() {
    variant '3 * (u->torque' '3 * (u->torq'
    for ranks in 2 3; do
        RANKS=$ranks refuses '^changed.c:15:.*has no member named' train changed.yaml
        RANKS=$ranks refuses '^--set train.iteration=5: unknown key' train pendulum.yaml --set train.iteration=5
        RANKS=$ranks refuses 'this run needs' train pendulum.yaml --set train.trajectories=1e9
        RANKS=$ranks refuses 'cannot read absent.yaml' train absent.yaml
        RANKS=$ranks refuses 'cannot write here' train pendulum.yaml -o absent/out.h5
        RANKS=$ranks refuses 'this is not a policy' evaluate pendulum.yaml --policy pendulum.c
    done
}

test_command_line_mistakes() {
    refuses "no command 'trian'; did you mean 'train'" trian pendulum.yaml
    refuses 'takes one run file' train
    refuses 'this is a model' train pendulum.c
    refuses "no option --sed; did you mean '--se" train pendulum.yaml --sed 3
    refuses 'no option --policy' train pendulum.yaml --policy x.h5
    refuses '-o needs a value' train pendulum.yaml -o
    refuses 'seed must be a whole number' train pendulum.yaml --seed -1
    refuses 'write key.path=value' train pendulum.yaml --set seed
    refuses 'takes auto, cpu or gpu' train pendulum.yaml --device cuda
    refuses "did you mean 'pendulum'" example pendlum
    nestor --help | grep -q 'nestor train'
}

test_files_as_people_save_them_give_the_same_result() {
    nestor simulate pendulum.yaml -o clean.csv
    mkdir saved
    { printf '\xef\xbb\xbf' && sed 's/$/ \r/' pendulum.c; } >saved/pendulum.c
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' pendulum.yaml; } >saved/windows.yaml
    { echo --- && sed 's/0.05/1\/20/; s/50/5e1/; s/(0, 0.1)/ ( 0.0 ,.1 )/; s/ 1]/ +1]/' pendulum.yaml &&
        printf -- '---'; } >saved/spelled.yaml
    sed '4s/: /: \&same /; 5s/: .*/: *same/' pendulum.yaml >saved/alias.yaml
    for run in saved/*.yaml; do
        nestor simulate "$run" -o again.csv --force
        cmp clean.csv again.csv
    done
    iconv -t UTF-16 pendulum.yaml >wide.yaml
    refuses '^wide.yaml:1: .*save it as UTF-8' simulate wide.yaml
    { cat pendulum.yaml && printf '# 20 \xb0C\nseed: 2\n'; } >latin.yaml
    refuses '^latin.yaml:11: .*save it as UTF-8' simulate latin.yaml
}

test_stored_settings_are_a_run_file_that_repeats_the_run() {
    nestor train double-pendulum.yaml "${TINY[@]}" --set time.horizon=5 --set train.particles=50 -o first.h5
    h5dump -d settings -b -o stored.yaml first.h5 >/dev/null
    grep -q 'particles: 64' stored.yaml
    nestor train stored.yaml -o second.h5
    same_result first.h5 second.h5
    h5dump -d model_source -b -o stored.c first.h5 >/dev/null
    cmp stored.c double-pendulum.c
}
