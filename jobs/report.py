#!/usr/bin/env python3
"""Prints and plots the time, efficiency and share of communication of a scaling sweep."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PLOT = "scaling.svg"


class Point(NamedTuple):
    nodes: int
    ranks: int
    size: int  # trajectories, particles or unknowns
    seconds: float  # for one iteration of training, or for a whole filter, fit or solve
    communicating: float
    counted: str  # what the size counts

    def efficiency(self, base: Point) -> float:
        """Work a second on each node, against the base's: right for both kinds of sweep."""
        return (self.size / (self.seconds * self.nodes)) / (base.size / (base.seconds * base.nodes))


class NoResultError(Exception):
    """Says why a job has no point."""


def read_sweep(folder: Path) -> tuple[str, list[int]]:
    path = folder / "sweep.json"
    try:
        sweep = json.loads(path.read_text())
        return str(sweep["kind"]), sorted({int(nodes) for nodes in sweep["nodes"]})
    except (OSError, ValueError, KeyError, TypeError) as error:
        print(f"{folder} is not a folder that sweep made: {error}", file=sys.stderr)
        sys.exit(2)


def why_missing(stem: Path) -> str:
    log, failed = stem.with_suffix(".log"), stem.with_suffix(".failed")
    if failed.exists():
        return f"failed with status {failed.read_text().strip()}; see {log}"
    if stem.with_suffix(".refused").exists():
        return "sbatch refused the job"
    if log.exists():
        return f"no result: still running, or killed; see {log}"
    return "no result: the job has not started"


def read_point(folder: Path, nodes: int) -> Point:
    stem = folder / f"nodes-{nodes}"
    path = stem.with_suffix(".json")
    if not path.exists():
        raise NoResultError(why_missing(stem))
    try:
        # A site's prolog or MPI library may print around the summary.
        text = path.read_text()
        summary, _ = json.JSONDecoder().raw_decode(text, max(text.find("{"), 0))
        timing = summary["timing"]
        communicate = timing["communicate_seconds"]
        busy = timing["train_seconds"] + timing["evaluate_seconds"] + communicate
        size = next(key for key in ("unknowns", "particles", "trajectories") if key in summary)
        trained = size == "trajectories"
        return Point(
            nodes,
            int(summary["ranks"]),
            int(summary[size]),
            1 / summary["iterations_per_second"] if trained else busy,
            communicate / busy,
            size,
        )
    except KeyError as error:
        raise NoResultError(f"{path} has no {error}") from error
    except (OSError, ValueError, TypeError, ZeroDivisionError, StopIteration) as error:
        raise NoResultError(f"{path} is not a summary of a run: {error}") from error


def print_table(kind: str, points: list[Point], gaps: dict[int, str]) -> None:
    rows = dict(gaps)
    for point in points:
        rows[point.nodes] = (
            f"{point.ranks:5}  {point.size:12}  {point.seconds:11.4g}  "
            f"{point.efficiency(points[0]):10.1%}  {point.communicating:13.1%}"
        )
    print(f"{kind} scaling")
    counted = points[0].counted if points else "trajectories"
    work = f"{counted:>12}  " + ("s/iteration" if counted == "trajectories" else "    seconds")
    print(f"nodes  ranks  {work}  efficiency  communicating")
    for nodes in sorted(rows):
        print(f"{nodes:5}  {rows[nodes]}")


def plot_script(kind: str, points: list[Point]) -> str:
    base = points[0]
    rows = "\n".join(
        f"{p.nodes} {p.seconds} {p.seconds * p.efficiency(base)} "
        f"{100 * p.efficiency(base)} {100 * p.communicating}"
        for p in points
    )
    return f"""$sweep << END
{rows}
END
set terminal svg size 1200,400 background "white"
set output "{PLOT}"
set multiplot layout 1,3 title "{"Weak" if kind == "weak" else "Strong"} scaling"
set style data linespoints
set grid
set xlabel "nodes"
set logscale x 2
set xrange [{base.nodes / 1.2}:{points[-1].nodes * 1.2}]
set xtics ({", ".join(str(p.nodes) for p in points)})
set yrange [0:{1.25 * max(p.seconds * max(p.efficiency(base), 1) for p in points)}]
set ylabel "seconds{" for an iteration" if base.counted == "trajectories" else ""}"
plot $sweep using 1:2 pointtype 7 title "measured", $sweep using 1:3 with lines title "ideal"
unset key
set yrange [0:{110 * max(p.efficiency(base) for p in points)}]
set ylabel "efficiency (%)"
plot $sweep using 1:4 pointtype 7
set yrange [0:100]
set ylabel "time spent communicating (%)"
plot $sweep using 1:5 pointtype 7
unset multiplot
"""


def plot(folder: Path, kind: str, points: list[Point]) -> bool:
    """Runs gnuplot inside the folder, so that it never reads the folder's name as code."""
    if shutil.which("gnuplot") is None:
        print("gnuplot is not installed, so there is no plot")
        return True
    script = plot_script(kind, points).encode()
    if subprocess.run(["gnuplot"], input=script, cwd=folder, check=False).returncode != 0:
        print(f"gnuplot could not write {folder / PLOT}", file=sys.stderr)
        return False
    print(f"plot: {folder / PLOT}")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that was given to sweep")
    folder: Path = parser.parse_args().folder
    kind, counts = read_sweep(folder)
    points: list[Point] = []
    gaps: dict[int, str] = {}
    for nodes in counts:
        try:
            points.append(read_point(folder, nodes))
        except NoResultError as error:
            gaps[nodes] = str(error)
    print_table(kind, points, gaps)
    plotted = bool(points) and plot(folder, kind, points)
    return 0 if plotted and not gaps else 1


if __name__ == "__main__":
    sys.exit(main())
