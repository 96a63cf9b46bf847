#!/usr/bin/env python3
"""Draws the files that `race.py --json` wrote: each contender's share of the roofline, by case."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.ticker import NullLocator

STYLES = {
    "numpy": ("#4477aa", "s"),
    "numpy_loops": ("#66ccee", "s"),
    "opt_einsum": ("#bbbbbb", "D"),
    "torch": ("#ccbb44", "^"),
    "torch_compile": ("#997700", "v"),
    "jax": ("#aa3377", "P"),
    "tblis": ("#228833", "X"),
    "einsmith": ("#dd2222", "o"),
}
SHARES = (0.01, 0.03, 0.1, 0.3, 1)
COLUMNS = 3
INCHES_PER_ROW = 0.15
HEADING_ROWS = 3

Suite = tuple[str, list[dict[str, Any]]]


def deal(suites: list[Suite]) -> list[list[Suite]]:
    """Into columns of about equal height."""
    columns: list[list[Suite]] = [[] for _ in range(min(COLUMNS, len(suites)))]
    for suite in sorted(suites, key=lambda suite: -len(suite[1])):
        min(columns, key=height).append(suite)
    return columns


def height(column: list[Suite]) -> int:
    return sum(len(rows) + HEADING_ROWS for _, rows in column)


def draw(axes: Any, name: str, rows: list[dict[str, Any]]) -> None:
    for contender, (colour, marker) in STYLES.items():
        points = [
            (max(row["limit"] / row["seconds"][contender], SHARES[0]), place)
            for place, row in enumerate(rows)
            if contender in row["seconds"]
        ]
        size = 4.5 if contender == "einsmith" else 3
        shares, places = [share for share, _ in points], [place for _, place in points]
        axes.plot(shares, places, marker, color=colour, markersize=size, label=contender)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(title=name, xscale="log", xlim=(0.85 * SHARES[0], 2.5), ylim=(len(rows), -1))
    axes.set_xticks(SHARES, [f"{share:.0%}" for share in SHARES])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(rows)), [row["name"][:26] for row in rows])
    axes.grid(color="#eeeeee")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="one for each suite, named after it")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    columns = deal([(file.stem, json.loads(file.read_text())) for file in args.files])

    plt.rcParams.update({"font.size": 7, "svg.fonttype": "none", "svg.hashsalt": "race"})
    size = (4 * len(columns), INCHES_PER_ROW * max(map(height, columns)) + 0.6)
    figure = plt.figure(figsize=size, layout="constrained")
    parts = figure.subfigures(1, len(columns), squeeze=False)[0]
    for part, column in zip(parts, columns, strict=True):
        heights = [len(rows) for _, rows in column]
        panels = part.subplots(len(column), height_ratios=heights, squeeze=False)[:, 0]
        for axes, (name, rows) in zip(panels, column, strict=True):
            draw(axes, name, rows)
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=len(STYLES),
        title="Share of the roofline: further right is faster, and 1% stands for any less",
    )
    figure.savefig(args.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
