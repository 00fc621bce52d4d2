"""Reads what `plot` draws."""

import re
from pathlib import Path

from harness.program import nestor


def picture_of(path):
    """The text of the SVG picture of a result."""
    nestor("plot -o picture.svg --force", path)
    return Path("picture.svg").read_text()


def panel_of(picture, title):
    """The SVG of one panel, which ends with its title in bold."""
    drawn = picture.split("</defs>", 1)[1]
    parts = re.split(r"sans:Bold[^>]*>\s*<text>(?:<tspan[^>]*>)?([^<]*)", drawn)
    return parts[parts.index(title) - 1]


def markers_in(panel):
    return panel.count("#gpPt")
