# shellcheck shell=bash

test_the_bundle_is_small_and_runs_from_anywhere_on_its_own_libraries() { # slow
    skip_unless_built_on_debian
    cp "$NESTOR" "$(dirname "$NESTOR")"/{libnestor.so.0,nestor-{cuda,pde}.so} .
    "$ROOT/bundle/pack" .
    (($(stat -c %s nestor-bundle.tar.gz) < 55000000))
    mkdir 'some where'
    tar -C 'some where' -xf nestor-bundle.tar.gz
    local top='some where/nestor-bundle'
    [[ -s $top/licences/libopenmpi3 && -s $top/licences/zlib1g ]]

    LD_DEBUG=files LD_DEBUG_OUTPUT=loaded "$top/nestor" train line.yaml "${TINY[@]}" --set evaluate.episodes=8
    # A lone rank starts MPI only for a PDE.
    LD_DEBUG=files LD_DEBUG_OUTPUT=loaded "$top/nestor" solve exponential.yaml >/dev/null
    grep -l 'calling init.*libmpi' loaded.* | xargs grep -h 'calling init' >libraries.txt
    grep -q 'nestor-bundle.*mca_pml_ob1' libraries.txt
    if grep -vE 'nestor-bundle|stand_in|/proc/self|/(ld-linux|lib(c|m|mvec|resolv|tinfo|gcc_s|stdc..)\.so)' libraries.txt; then
        die "these come from outside the bundle"
    fi
    PATH=$PWD/$top:$PATH NESTOR=$top/nestor RANKS=2 nestor evaluate line.yaml "${TINY[@]}" --json >two.json
    holds two.json 'ranks == 2'

    STAND_IN_GPUS=1 "$top/check" agreement -- line.yaml --set time.horizon=2 --set train.trajectories=8 >check.txt
    grep -qE '^line .* yes$' check.txt
    # The check takes every example, and one will do.
    find "$top/examples" -name '*.yaml' ! -name pendulum.yaml -delete
    if "$top/check" agreement 2>check.txt; then
        die "the check passed with no GPU"
    fi
}
