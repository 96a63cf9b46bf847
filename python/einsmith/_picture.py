"""Draws a plan's tree as SVG, with the result at the top."""

import dataclasses
import html
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

import einsmith as es
from einsmith._units import quantity

MOST_STEPS = 40  # those furthest from the result are drawn as one box for each subtree
LONGEST_LINE = 36
# In pixels, for a monospace font of 12.
LETTER, LINE, PADDING, GAP, DROP = 7.3, 15, 7, 14, 30

ARRAY = re.compile(r"\b(?!sum\[)\w+\[[^\]]*\]", re.ASCII)
SUM = re.compile(r"\b(?:sum|prod|max|min)\[[^\]]*\]")
NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclasses.dataclass
class Box:
    lines: list[str]
    tooltip: str = ""
    share: float | None = None  # of the plan's cost; None for what is not a step
    elements: int = 1  # in the array that it hands up
    below: list["Box"] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self.lines = [shortened(line) for line in self.lines if line]
        self.width = max(map(text_width, self.lines)) + 2 * PADDING
        self.height = len(self.lines) * LINE + 2 * PADDING
        self.x = self.y = 0.0  # the middle of its top edge

    def subtree(self) -> Iterator["Box"]:
        yield self
        for box in self.below:
            yield from box.subtree()


def shortened(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 1] + "…"


def text_width(text: str) -> float:
    return LETTER * sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def escaped(text: str) -> str:
    return html.escape(NOT_IN_XML.sub("\ufffd", text))


def make_tree(plan: es.Plan, seconds: Sequence[float] | None) -> Box:
    steps = plan.steps
    if not steps:
        return Box(["no steps", f"shape {plan.shape}"])
    names = plan._operand_names
    operands = 1 + sum(len(entry) - 1 for entry in plan.path) if names is None else len(names)
    # In a program several steps may read one. It is drawn below the last, and named by the others.
    reader = {n - operands: k for k, step in enumerate(steps) for n in step["inputs"]}
    feeders: list[list[int]] = [[] for _ in steps]
    for n, k in reader.items():
        if n >= 0:
            feeders[k].append(n)
    roots = [k for k in range(len(steps)) if k not in reader]
    costs = list(seconds or [step["flops"] for step in steps])
    total = sum(costs) or 1
    counts, flops = [1] * len(steps), [step["flops"] for step in steps]  # of whole subtrees
    for k, earlier in enumerate(feeders):
        counts[k] += sum(counts[n] for n in earlier)
        flops[k] += sum(flops[n] for n in earlier)
    nearest = roots[-MOST_STEPS:]
    for k in nearest:
        nearest += feeders[k][: MOST_STEPS - len(nearest)]

    def array_of(n: int, names: Sequence[str]) -> str:
        return names[n] if n < operands else steps[n - operands]["formula"].partition(" = ")[0]

    def box_of(k: int) -> Box:
        step = steps[k]
        output, _, value = step["formula"].partition(" = ")
        elements = math.prod(step["shape"])
        if k not in nearest:
            more = f"{counts[k]} more step{'s' * (counts[k] > 1)}"
            return Box([output, more, quantity(flops[k], "flop")], elements=elements)
        lines = [
            output,
            "".join(SUM.findall(value)),
            " × ".join(map(str, step["shape"])),
            f"{quantity(step['flops'], 'flop')}, {quantity(step['bytes'], 'B')}",
            re.split("[,:;]", step["kernel"])[0],
            f"{step['runs']} runs" if step["runs"] > 1 else "",
            quantity(seconds[k], "s") if seconds else "",
        ]
        if names is None:
            arrays = list(zip(step["inputs"], ARRAY.findall(value), strict=False))
        else:
            arrays = [(n, array_of(n, names)) for n in dict.fromkeys(step["inputs"])]
        below = [
            box_of(n - operands) if n - operands in feeders[k] else Box([array], array)
            for n, array in arrays
        ]
        tooltip = f"step {k}: {step['formula']}\n{step['kernel']}\n{step['loops']}".strip()
        return Box(lines, tooltip, costs[k] / total, elements, below)

    below = [box_of(k) for k in roots[-MOST_STEPS:]]
    return below[0] if len(below) == 1 else Box(["results"], below=below)


def spread(box: Box) -> list[tuple[float, float]]:
    """Sets each x, from this box's, as close as can be; returns the edges of each row."""
    rows: list[tuple[float, float]] = []
    for child in box.below:
        edges = spread(child)
        child.x = max((a[1] + GAP - b[0] for a, b in zip(rows, edges, strict=False)), default=0)
        edges = [(left + child.x, right + child.x) for left, right in edges]
        shared = [(a[0], b[1]) for a, b in zip(rows, edges, strict=False)]
        rows = shared + rows[len(shared) :] + edges[len(shared) :]
    middle = box.below[-1].x / 2 if box.below else 0
    for child in box.below:
        child.x -= middle
    return [(-box.width / 2, box.width / 2), *((a - middle, b - middle) for a, b in rows)]


def place(root: Box, top: float) -> None:
    root.x, row = GAP - min(left for left, _ in spread(root)), [root]
    while row:
        for box in row:
            box.y = top
            for child in box.below:
                child.x += box.x
        top += max(box.height for box in row) + DROP
        row = [child for box in row for child in box.below]


def draw_edge(box: Box, child: Box) -> str:
    bend = child.y - DROP / 2
    return (
        f'<path d="M{box.x:.0f} {box.y + box.height:.0f} C{box.x:.0f} {bend:.0f} {child.x:.0f} '
        f'{bend:.0f} {child.x:.0f} {child.y:.0f}" fill="none" stroke="#8a94a0" '
        f'stroke-width="{min(1 + math.log10(child.elements or 1) / 2, 6):.1f}"/>'
    )


def draw_box(box: Box) -> str:
    fill = "#e9eef5"
    if box.share is not None:
        fill = f"#ff{250 - round(85 * box.share):02x}{240 - round(160 * box.share):02x}"
    weights = ["bold"] + ["normal"] * (len(box.lines) - 1)
    texts = "".join(
        f'<text x="{box.x:.0f}" y="{box.y + PADDING + n * LINE + 11:.0f}" text-anchor="middle" '
        f'font-weight="{weight}">{escaped(line)}</text>'
        for n, (line, weight) in enumerate(zip(box.lines, weights, strict=True))
    )
    return (
        f'<g><title>{escaped(box.tooltip)}</title><rect x="{box.x - box.width / 2:.0f}" '
        f'y="{box.y:.0f}" width="{box.width:.0f}" height="{box.height}" rx="6" fill="{fill}" '
        f'stroke="#8a94a0"/>{texts}</g>'
    )


def draw(plan: es.Plan, seconds: Sequence[float] | None = None) -> str:
    """The darker a step, the larger its share of the flops, or of `seconds` if those are given."""
    caption = (
        f"{plan.dtype}, {quantity(plan.flops, 'flop')}, "
        f"{quantity(plan.workspace_bytes, 'B')} of workspace"
    )
    root = make_tree(plan, seconds)
    place(root, top=2 * GAP + LINE)
    boxes = list(root.subtree())
    width = max(GAP + text_width(caption), *(box.x + box.width / 2 for box in boxes)) + GAP
    height = max(box.y + box.height for box in boxes) + GAP
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="monospace" font-size="12" '
        'fill="#1c2430">',
        f'<rect width="{width:.0f}" height="{height:.0f}" fill="#fff"/>',
        f'<text x="{GAP}" y="{GAP + 11}">{caption}</text>',
        *(draw_edge(box, child) for box in boxes for child in box.below),
        *map(draw_box, boxes),
        "</svg>\n",
    ]
    return "\n".join(parts)
