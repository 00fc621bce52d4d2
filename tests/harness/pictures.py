"""Reads what `plot` draws."""

from pathlib import Path

from harness.program import nestor


def picture_of(path):
    """The text of the SVG picture of a result."""
    nestor("plot -o picture.svg --force", path)
    return Path("picture.svg").read_text()
