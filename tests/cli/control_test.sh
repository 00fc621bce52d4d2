# shellcheck shell=bash
# Short control runs learn. The quality of full ones is measured in bench/.

# The references are simulations of the published tasks, with their standard errors as the slack.
test_idle_and_random_controls_give_the_published_returns() {
    skip_unless_thorough
    local name idle random slack
    while read -r name action idle random slack; do
        local run=(evaluate "$name.yaml" --json --force --set evaluate.baselines=random --set evaluate.episodes=2048)
        nestor "${run[@]}" >random.json
        nestor "${run[@]}" --set "actions.$action=[0, 0]" >idle.json
        holds idle.json ".baselines.random | near($idle; $slack) and (has(\"lower\") | not)"
        holds random.json ".baselines.random | near($random; $slack)"
    done <<'END'
pendulum-pomdp effort -485.50 -401.2 0.6
triangulation rudder -3237.13 -5738 24
pendulum-mdp torque -4797.0 -4218 6
cartpole-mdp force -4640 -3715 12
double-pendulum-mdp torque -14031 -10259 24
END
}

test_lqg_comes_near_its_optimum_with_an_unbounded_action() {
    skip_if_sanitized
    nestor train lqg.yaml --json --set train.iterations=300 --set train.trajectories=128 --set train.particles=16 >train.json
    holds train.json '.policy.mean > -2.35 and .policy.mean < -2.2045 + 4 * .policy.stderr and .method == "p3o"'
    nestor simulate lqg.yaml --policy lqg.train.h5
    awk -F, 'NR == 2 { exit !($4 < -7) }' lqg.simulate.csv
}

# No fixed sequence does better than -4, as it cannot know which way to push.
test_every_kind_of_policy_and_sweep_learns_dual_control() {
    skip_if_sanitized
    local run=(lever.yaml --json --force --set train.iterations=300 --set train.trajectories=128
        --set train.particles=1 --set evaluate.episodes=512)
    for setting in policy.kind=feedforward 'policy={kind: attention, attention: {particles: 16}}' particles=16 \
        conditional=true paths=backward; do
        nestor train "${run[@]}" --set "train.$setting" >train.json
        holds train.json '.policy.mean > -0.3'
    done
    nestor evaluate "${run[@]}" --policy lever.train.h5 >evaluate.json
    holds evaluate.json '.baselines.static | near(-4.0125; 0.05)'
}

# The policy's own filter has 16 particles, and the noise is far narrower than they are apart.
test_an_observation_that_no_particle_explains_is_survived() {
    sed 's/normal(x->position, sqrt(0.001))/uniform(x->position - 1e-9, x->position + 1e-9)/' lqg.c >edges.c
    local run=(lqg.yaml --set model=edges.c --set time.horizon=8 --set 'actions.push=[-20, 20]')
    nestor train "${run[@]}" --json "${TINY[@]}" --set 'train.policy={kind: attention, attention: {particles: 16}}' >train.json
    holds train.json '.policy.mean < 0 and .policy.mean > -50'
    printf '1\n1e300\n-1e300\nNA\n0\n' | nestor act lqg.train.h5 --run "${run[@]}" >actions.csv
    jq -s . actions.csv >actions.json
    holds actions.json 'length == 5 and all(. >= -20 and . <= 20)'
}

test_control_gives_the_same_bits_on_any_ranks_and_after_a_stop() {
    local run=(train rover.yaml "${TINY[@]}" --set islands.size=8 --set train.trajectories=40)
    for setting in '{objective: reward}' '{objective: reward, conditional: true, paths: backward}'; do
        local own=(--set "train=$setting" --set train.trajectories=40 --force)
        nestor "${run[@]}" "${own[@]}" --set train.iterations=12 -o one.h5
        RANKS=3 nestor "${run[@]}" "${own[@]}" --set train.iterations=12 -o three.h5
        same_result one.h5 three.h5
    done
    run=(train rover.yaml --set train.conditional=true --set train.iterations=600 --set train.trajectories=64
        --set islands.size=8 --set evaluate.episodes=32)
    nestor "${run[@]}" -o whole.h5
    "$NESTOR" "${run[@]}" -o parts.h5 --threads 1 &
    until [[ -e parts.h5.checkpoint || -e parts.h5 ]]; do sleep 0.02; done
    kill -USR1 $!
    wait $! || RANKS=2 nestor "${run[@]}" -o parts.h5
    same_result whole.h5 parts.h5
}

test_choices_that_do_not_fit_are_refused() {
    refuses 'needs a REWARD block' train pendulum.yaml --set train.objective=reward
    refuses 'say what to aim for' train lever.yaml --set 'train={}'
    refuses 'the objective reward takes p3o' train lqg.yaml --set train.method=npf
    refuses 'no use for targets' train lever.yaml --set train.targets=reversed
    refuses 'nothing in this model is hidden' train pendulum-mdp.yaml --set train.policy.kind=attention
    refuses '3 heads cannot share' train lqg.yaml --set 'train.policy={kind: attention, attention: {heads: 3}}'
    refuses 'works within each island' train lqg.yaml --set train.conditional=true --set islands.interaction=forest
    refuses 'only with multinomial' train lqg.yaml --set train.paths=backward --set islands.resampling=systematic
    refuses 'typical size .* above 0' train lqg.yaml --set actions.push.typical=0
    refuses 'takes no range' train lqg.yaml --set 'actions.push.range=[0, 1]'
    refuses "^./rover.c:[0-9]+: .*noise" train ./rover.yaml --set train.policy.kind=attention
}

# The rarest of the prior, which trial episodes miss and a belief does not.
test_a_bad_number_in_a_belief_names_its_line() {
    sed 's/x->velocity, 0.01)/x->velocity, x->position > 1.42 ? -1 : 0.01)/' lqg.c >rare.c
    ends_with 1 '^rare.c:15: invalid arguments in normal' train lqg.yaml --set model=rare.c --set time.horizon=1 \
        --set time.observe_start=false --set train.particles=65536 --set train.iterations=1 --set train.trajectories=16 \
        --set train.common_noise=false
}
