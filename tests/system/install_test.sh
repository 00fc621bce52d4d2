# shellcheck shell=bash
# The build that holds $NESTOR, once it is installed; its man page; and its completion.

# Runs a command as a new user would: not root, with a read-only home and none of our settings.
# Where mounts are allowed, the checkout and its build are gone too.
as_newcomer() {
    local drop=() hide=()
    ((EUID != 0)) || drop=(setpriv --reuid=65534 --regid=65534 --clear-groups)
    # shellcheck disable=SC2016
    ! unshare --mount true 2>/dev/null ||
        hide=(unshare --mount sh -ec 'mount -t tmpfs none "$0"; mount -t tmpfs none "$1"; shift; exec "$@"' "$BUILD" "$ROOT")
    timeout 300 "${hide[@]}" "${drop[@]}" env --ignore-environment HOME="$home" PATH="$prefix/bin:$PATH" "$@"
}

commands() {
    nestor --help | sed -nE 's/^  nestor ([a-z]+) .*/\1/p' | sort -u
}

options() {
    nestor --help | grep -oE -- '--[a-z]+' | sort -u
}

# same_words LIST LIST: an empty list fails, as it is what a command that failed would give.
same_words() {
    [[ -n $1 && $1 == "$2" ]] || die "'$1' is not '$2'"
}

# offered WORD...: what bash offers for the last word of `nestor WORD...`.
offered() {
    COMP_WORDS=("$NESTOR" "$@") COMP_CWORD=$#
    _nestor "$NESTOR" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" || true
    printf '%s\n' "${COMPREPLY[@]}" | sort
}

test_a_moved_prefix_serves_a_user_with_a_read_only_home() {
    local home=$PWD/home prefix="$PWD/moved \$prefix" file
    cmake --install "${NESTOR%/*}" --prefix "$PWD/first" >/dev/null
    mv first "$prefix"
    for file in include/nestor/model.h share/doc/nestor/{LICENSE,README.md,docs/tutorial.md} share/man/man1/nestor.1 \
        share/bash-completion/completions/nestor share/zsh/site-functions/_nestor; do
        [[ -s $prefix/$file ]] || die "$file was not installed"
    done
    [[ -x $prefix/share/nestor/jobs/sweep ]]

    chmod 755 .
    mkdir -m 555 home
    mkdir -m 777 empty
    cd empty || return
    as_newcomer nestor example pendulum .
    as_newcomer nestor train pendulum.yaml "${TINY[@]}" --json >train.json
    holds train.json 'iterations == 12 and policy.mean > 0'
    as_newcomer nestor example lotka-volterra .
    as_newcomer mpirun --oversubscribe -n 2 nestor solve lotka-volterra.yaml --json >solve.json
    holds solve.json 'converged and ranks == 2'
    [[ -z $(ls -A "$home") ]]

    # Only the GPU's module asks the driver for its devices.
    cp -r "$STAND_IN" driver
    if as_newcomer LD_LIBRARY_PATH=driver nestor evaluate pendulum.yaml --device gpu 2>gpu.txt; then
        die "a GPU was found"
    fi
    grep -q 'driver finds no GPU' gpu.txt || die "$(<gpu.txt)"
}

# code_on PAGE LANGUAGE: the page's blocks of code in that language.
code_on() {
    sed -n "/^\`\`\`$2\$/,/^\`\`\`\$/ {/^\`\`\`/!p}" "$ROOT/docs/$1"
}

test_the_manuals_program_builds_against_the_installed_library() {
    local program
    cmake --install "${NESTOR%/*}" --prefix "$PWD/first" >/dev/null
    mv first prefix
    code_on library.md c >weights.c
    (($(wc -l <weights.c) <= 40))
    { echo 'cmake_minimum_required(VERSION 3.20)' && echo 'project(weights C)' && code_on library.md cmake; } >CMakeLists.txt
    cmake -S . -B made -DCMAKE_PREFIX_PATH="$PWD/prefix" -DCMAKE_C_FLAGS='-Wall -Wextra -Werror' >/dev/null
    cmake --build made >/dev/null
    PKG_CONFIG_PATH=$(echo "$PWD"/prefix/lib*/pkgconfig) bash -ec "$(grep '^    gcc ' "$ROOT/docs/library.md")"
    # The mean of the eight values, and the root of their mean squared deviation.
    for program in ./weights made/weights; do
        same_words "$("$program" 2>&1)" 'mean 5.0000, sd 0.5612'
    done
    same_words nestor "$(nm -D --defined-only --format=just-symbols prefix/lib*/libnestor.so | cut -d_ -f1 | sort -u)"
}

test_pip_installs_a_package_that_runs_the_guide() { # slow without_nestor
    python3 -m venv venv
    venv/bin/pip install --quiet "${ROOT}[arviz]"
    code_on python.md python >guide.py
    venv/bin/python -W error::UserWarning:__main__ guide.py >printed.txt
    grep -q 'converged *yes' printed.txt
    [[ -s colony.h5 ]]
    venv/bin/python -c 'import nestor; assert nestor.solve("lotka-volterra.yaml").summary["converged"]'
}

test_the_deb_holds_a_stripped_program_and_names_what_it_needs() { # slow
    skip_unless_built_on_debian
    local needs name
    cpack --config "${NESTOR%/*}/CPackConfig.cmake" -B . >/dev/null
    needs=$(dpkg-deb --field nestor_*.deb Depends)
    for name in gcc libc6-dev openmpi-bin libhdf5-openmpi libpetsc libopenblas libfyaml; do
        [[ $needs == *$name* ]] || die "$name is not among: $needs"
    done
    dpkg-checkbuilddeps -d "$needs" /dev/null
    [[ $(dpkg-deb --field nestor_*.deb Recommends) == *gnuplot* ]]

    dpkg-deb --extract nestor_*.deb root
    [[ $(find root/usr/{bin,lib} -type f -exec file {} + | grep -c ', stripped') == 4 ]]
    [[ -s root/usr/share/doc/nestor/copyright && -s root/usr/share/man/man1/nestor.1.gz ]]
    NESTOR=root/usr/bin/nestor nestor solve exponential.yaml --json >solve.json
    holds solve.json converged
}

test_the_man_page_and_zsh_list_the_commands_and_options_of_the_help() {
    local man=$ROOT/packaging/nestor.1.in zsh=$ROOT/packaging/nestor.zsh
    same_words "$(commands)" "$(sed -nE '/^.SH COMMANDS/,/^.SH OPTIONS/ s/^\.B[IR] ([a-z]+) ".*/\1/p' "$man" | sort -u)"
    same_words "$(options)" "$(sed -nE '/^\.TP/ {n; s/^\.B[IR]? \\-\\-([a-z]+).*/--\1/p}' "$man" | sort)"
    same_words "$(commands)" "$(sed -nE "s/^ +'([a-z]+):.*/\1/p" "$zsh" | sort)"
    same_words "$(options)" "$(grep -oE -- '--[a-z]+' "$zsh" | sort -u)"
}

test_bash_offers_each_command_the_options_that_it_takes() {
    # shellcheck source=/dev/null
    source "$ROOT/packaging/nestor.bash"
    local command option all
    all=$(options)
    same_words "$(commands)" "$(offered '' | grep -v '^--')"
    for command in $(commands); do
        # One run shows that all that are offered are taken. Each of the others needs its own.
        local given=()
        for option in $(offered "$command" --); do
            given+=("$option" "$([[ $option == --device ]] && echo cpu || echo 1)")
        done
        nestor "$command" "${given[@]}" >/dev/null
        for option in $(comm -23 <(echo "$all") <(offered "$command" --)); do
            [[ $(nestor "$command" "$option" 2>&1 || true) == *'has no option'* ]] || die "$command takes $option"
        done
    done

    mkdir few
    touch few/{'a b.yaml',a.c,a.h5}
    [[ $(offered train few/a) == 'few/a b.yaml' ]]
    [[ $(offered evaluate line.yaml --policy few/a) == few/a.h5 ]]
    [[ $(offered train --device g) == gpu && $(offered train --device = c) == cpu ]]
    [[ $(offered fit --set data = few/a.c) == few/a.c ]]
    [[ $(offered example lq) == lqg ]]
}
