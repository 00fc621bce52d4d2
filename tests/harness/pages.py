"""Finds the commands in a page of Markdown."""

import re

BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<fenced>(?s:.*?))^```$"
    r"|(?P<indented>(?:^ {4}.*\n)+)"
    r"|(?P<paragraph>(?:^(?!```).+\n)+)",
    re.MULTILINE,
)

# A here-document, or a line with those that continue it.
COMMAND = re.compile(
    r"^.*<<'([A-Z]+)'.*\n(?s:.*?)^\1$|^(?! *(?:#|$))(?:.*(?:\\|\||&&)\n)*.*", re.MULTILINE
)

# Code in a sentence is a command only if it starts with one of these programs.
INLINE_COMMAND = re.compile(
    r"([A-Z_]+=\S* )*((build/)?nestor|c?make|ctest|mpirun|sbatch|srun|scancel|sudo|apt|apt-get|git"
    r"|(jobs|scripts)/\S+) "
)


def writing(name, text):
    return f"cat >{name} <<'END_OF_FILE'\n{text}END_OF_FILE"


def commands_in(page):
    """Yields the lines of shell blocks and the commands in sentences, in order.

    A run file that starts with `model: NAME.c` becomes a command that writes NAME.yaml, and one
    that writes NAME.c if the page has shown a whole model.
    """
    model = None
    for block in BLOCK.finditer(page + "\n"):
        if block["paragraph"]:
            code = re.findall("`([^`]*)`", block["paragraph"].replace("\n", " "))
            yield from filter(INLINE_COMMAND.match, code)
        elif block["indented"] or block["language"] in ("", "sh", "bash"):
            script = block["fenced"] or re.sub("(?m)^ {4}", "", block[0])
            yield from (command[0] for command in COMMAND.finditer(script))
        elif "#include <nestor/" in block["fenced"]:
            model = block["fenced"]
        elif run_file := re.match(r"model: ([a-z0-9-]+)\.c", block["fenced"]):
            if model:
                yield writing(f"{run_file[1]}.c", model)
            yield writing(f"{run_file[1]}.yaml", block["fenced"])
            model = None
