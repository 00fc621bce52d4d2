# shellcheck shell=bash

test_a_key_that_is_added_makes_another_run() {
    head -31 nile.csv >short.csv
    local run=(fit nile.yaml --set data=short.csv --set 'parameters={log_drift_variance: 7}'
        --set 'fit={method: pmmh, particles: 64, warmup: 20, paths: 0, iterations: 20}')
    local start=(--set parameters.log_noise_variance=9)
    stop_early "${run[@]}"
    refuses 'parameters.log_noise_variance was unset and is now 9' "${run[@]}" "${start[@]}"
    refuses 'time.start was unset and is now 1860' "${run[@]}" --set time.start=1860
    nestor "${run[@]}" >/dev/null 2>log.txt
    refuses 'nile.fit.h5: this file exists' "${run[@]}" "${start[@]}" --set fit.iterations=40
}
