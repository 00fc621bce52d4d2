"""The manual's tables of methods list exactly the methods that a run file may choose."""

import re

import pytest

from harness import ROOT, refuses, write


def choices_of(key):
    """The refusal of a name that resembles no choice lists them all."""
    write("run.yaml", "model: absent.c\n")
    message = refuses("choose from: ", f"check run.yaml --set {key}={'z' * 12}")
    return set(re.search("choose from: (.*)", message)[1].split(", ")) - {"auto"}


def methods_in_table(page, header):
    """The names in the first column of the table that starts with `header`, less its remarks."""
    text = (ROOT / "docs" / page).read_text()
    table = text[text.index(header) :].split("\n\n")[0]
    cells = [re.sub(r"\(.*\)", "", row.split("|")[1]) for row in table.splitlines()[2:]]
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


@pytest.mark.parametrize(
    ("key", "page", "header"),
    [
        ("filter.method", "filtering.md", "| `filter.method` |"),
        ("smooth.method", "filtering.md", "| `smooth.method` |"),
        ("fit.method", "fitting.md", "| `fit.method` |"),
        ("fit.method", "run-file.md", "| `method` | `particles` |"),
    ],
)
def test_a_table_lists_exactly_the_choices(key, page, header):
    assert methods_in_table(page, header) == choices_of(key)
