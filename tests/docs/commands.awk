# Prints the commands of a Markdown page in order, each ended by a NUL. They are the lines of indented
# blocks and of fenced ones that are shell or have no language, and any code in a sentence that starts
# with one of `programs`. A run file that starts with `model: NAME.c` becomes a command that writes
# NAME.yaml, and one that writes NAME.c if the page has shown a whole model.

BEGIN { programs = "^([A-Z_]+=[^ ]* )*((build/)?nestor|c?make|ctest|mpirun|sbatch|srun|scancel|sudo|apt|apt-get|git|(jobs|scripts)/[^ ]+) " }

function emit(command) { printf "%s%c", command, 0 }

function emit_file(name, text) { emit("cat >" name " <<'END_OF_FILE'\n" text "END_OF_FILE") }

function take_line(line) {
    if (pending == "" && line ~ /^ *(#|$)/)
        return
    pending = pending line
    if (line == delimiter)
        delimiter = ""
    else if (delimiter == "" && match(line, /<<'[A-Z]+'/))
        delimiter = substr(line, RSTART + 3, RLENGTH - 4)
    if (delimiter != "" || line ~ /(\\|\||&&)$/) {
        pending = pending "\n"
        return
    }
    emit(pending)
    pending = ""
}

function end_paragraph(    count, part, i) {
    count = split(paragraph, part, "`")
    for (i = 2; i < count; i += 2)
        if (part[i] ~ programs)
            emit(part[i])
    paragraph = ""
}

function end_listing(    name) {
    if (listing ~ /#include <nestor\//)
        model = listing
    if (match(listing, /^model: [a-z0-9-]+\.c/)) {
        name = substr(listing, 8, RLENGTH - 9)
        if (model != "")
            emit_file(name ".c", model)
        emit_file(name ".yaml", listing)
        model = ""
    }
    listing = ""
}

/^```/ { end_paragraph(); end_listing(); fence = fence ? "" : $0; next }
fence ~ /^```(sh|bash)?$/ { take_line($0); next }
fence { listing = listing $0 "\n"; next }
/^    / && paragraph == "" { take_line(substr($0, 5)); next }
/^$/ { end_paragraph(); next }
{ paragraph = paragraph " " $0 }
END { end_paragraph() }
