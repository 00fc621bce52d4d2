# shellcheck shell=bash
# Models that are wrong, or that a method cannot use.

SAMPLE='sample(next->velocity, normal(x->velocity + dt * (gravity + drive), 0.1 * sqrt(dt)));'

test_compile_errors_are_the_compilers_own() {
    while IFS='|' read -r old new message; do
        variant "$old" "$new"
        refuses "^changed.c:$message" train changed.yaml
    done <<'END'
x->angle = 0;|x->angle = 0|9:.*error: expected ';'
p->mass|p->mas|15:.*did you mean 'mass'
normal(x->v|norml(x->v|17:.*did you mean 'nestor_law_normal'
, 0.1 * sqrt(dt)||17:.*too few arguments
sin(x->angle)|abs(x->angle)|14:.*error: using integer absolute
sample(next->v|sample(x->v|17:.*error: .*const
INITIAL {|double noise(void) { return draw(normal(0, 1)); } INITIAL {|8:.*randomness_belongs_in_a_block
INITIAL {|double lost(void); INITIAL { lost();| undefined reference to .lost
ACTION(torque)|ACTION(torque, mass)|6: 'mass' is also declared on line 4
ACTION(torque);|ACTION(torque); COUNTERS(angel);|6: .*did you mean 'angle'
ACTION(torque);|ACTION(torque); OBSERVATION(seen);|6: nothing sets the observation
STATE(angle, velocity)|STATE(angle, velocity, big[5000])|5: a declaration may hold at most 4096
END
    sed -i '$d' pendulum.c
    refuses '^pendulum.c:17: the file ends inside a block' train pendulum.yaml
}

test_samples_that_cannot_be_scored_are_refused() {
    compile_quickly
    while IFS='|' read -r new message; do
        variant "$SAMPLE" "${new//@/$SAMPLE}"
        refuses "^changed.c:$message" train changed.yaml
    done <<'END'
@ next->velocity *= 0.9;|17: this `sample` cannot be scored, because 'velocity' is changed after it
@ @|17: .*sampled twice
double kick; sample(kick, normal(0, 0.02)); next->velocity += gravity + drive + kick;|17: .*not a field
next->velocity += dt * (gravity + drive) + draw(normal(0, 0.02));|17: TRANSITION draws a value
@ factor(-x->angle);|17: TRANSITION uses `factor`
@ next->angle += dt * dt * drive;|13: in TRANSITION, 'angle' is seen without noise but depends on an unknown
if (p->mass > 1) @|17: .*an unknown parameter decides whether
sample(next->velocity, normal(gravity + drive, 0));|17: .*'velocity' is seen without noise
END
    RANKS=3 refuses 'seen without noise' evaluate changed.yaml
    refuses 'seen without noise' check changed.yaml
    nestor simulate changed.yaml
    refuses '^outbreak.c:7: there is nothing to control' train outbreak.yaml
}

# Random actions never swing it this far, so only a run finds the clamp.
test_a_flaw_in_a_rare_branch_is_found_while_running() {
    variant "$SAMPLE" "$SAMPLE if (fabs(u->torque - 0.5) < 1e-4) next->velocity = 0;"
    nestor check changed.yaml --set time.horizon=5
    RANKS=2 refuses '^changed.c:17: .*changed after it' evaluate changed.yaml --set time.horizon=5 \
        --set evaluate.baselines=random --set evaluate.contrasts=0
}

test_bad_numbers_name_the_line_arguments_step_and_parameters() {
    local parameters='with mass = [0-9.]+, length = [0-9.]+'
    variant '0.1 * sqrt(dt)' '0.11 - t / 4'
    for command in train simulate; do
        ends_with 1 "^changed.c:17: invalid arguments in normal\(.*, -0.002[0-9]*\) at step 10 \(t = 0.45\), $parameters" \
            $command changed.yaml
    done
    variant 'dt * x->velocity;' 'dt * x->velocity + sqrt(1 - t);'
    ends_with 1 "^changed.c:13: TRANSITION gave angle = nan at step 22 \(t = 1.05\), $parameters" train changed.yaml

    # Only a rare particle of a cloud has such a mass, and every layout blames the same one.
    variant '0.1 * sqrt(dt)' '0.02 * sqrt(1.5 - p->mass)'
    ends_with 1 '^changed.c:17: invalid arguments in normal\(.*, nan\) at step 1 .* mass = 1\.[5-9]' \
        train changed.yaml --set train.trajectories=4096
    mv stderr.txt alone.txt
    RANKS=3 ends_with 1 'invalid arguments' train changed.yaml --set train.trajectories=4096
    cmp alone.txt stderr.txt
}

test_users_names_and_macros_do_not_meet_the_engines() {
    compile_quickly
    variant 'PARAMS(' '#define size 3
#define weight )
#define count (
static const double gamma = 1, y0 = 2;
static double step(double row) { return fmax(row, M_PI * gamma * y0); }
PARAMS('
    nestor check changed.yaml --json >check.json
    holds check.json '.methods.train.admitted'
}

test_check_reports_what_a_model_admits() {
    nestor check outbreak.yaml --json >idle.json
    holds idle.json '.methods | .simulate.admitted and (.train.admitted | not) and (.train.reason | test("nothing to control"))'
    nestor check counts.yaml --json >counts.json
    holds counts.json '.methods.train.admitted and (.gaussian | not) and .unknowns == ["rate"]'
    refuses 'the gaussian stage reward needs normal noise' train counts.yaml --set train.stage_reward=gaussian
    variant 'p->length * sin' 'lgamma(p->length + 2) * sin'
    nestor check changed.yaml --json >scalar.json
    holds scalar.json '.vectorised == false'
}

test_memory_is_linear_in_each_size() {
    for setting in train.trajectories train.particles time.horizon; do
        for size in 2048 4096 8192; do
            nestor check line.yaml --json --threads 1 --set $setting=$size
        done | jq -s 'map(.memory_bytes)' >bytes.json
        holds bytes.json '.[1] > .[0] and ((.[2] - .[1]) / (.[1] - .[0]) - 2 | fabs) < 0.01'
    done
}
