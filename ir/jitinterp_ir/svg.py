"""Writes a drawing as SVG. It has no script, style sheet or id, so a page can hold many."""

from html import escape
from itertools import accumulate, pairwise

from .drawing import Box, Drawing, printable
from .layers import GAP, place

LETTER, LINE, PADDING, SPACING = 7.3, 15, 6, 34  # in pixels, for a 12-pixel monospace font
MAX_LETTERS = 40
BOLD = 'stroke="#9c1c12" stroke-width="2.5"'


def to_svg(drawing: Drawing) -> str:
    boxes = drawing.boxes
    has_groups = len({box.group for box in boxes}) > 1
    # Beside the arrows, labels would run into each other. So they go in the box that gives them.
    labels = [dict[str, None]() for _ in boxes]
    for arrow in drawing.arrows:
        labels[arrow.start] |= {f"→ {arrow.label}": None} if arrow.label else {}
    texts = [
        [_cut(line) for line in (*box.lines, *[box.group] * (has_groups and box.is_round), *given)]
        for box, given in zip(boxes, labels, strict=True)
    ]
    widths = [max(map(len, lines)) * LETTER + 4 * PADDING for lines in texts]
    heights = [len(lines) * LINE + PADDING * 2 for lines in texts]
    layers, centres, routes = place(widths, [(start, end) for start, end, _ in drawing.arrows])
    tallest = [0] * (max(layers, default=0) + 1)
    for layer, own in zip(layers, heights, strict=False):
        tallest[layer] = max(tallest[layer], own)
    tops = list(accumulate((height + SPACING for height in tallest), initial=GAP))

    parts, right = [], [GAP, *centres]
    steps = set(pairwise(k for k, box in enumerate(boxes) if box.is_on_path))
    for arrow, route in zip(drawing.arrows, routes, strict=True):
        x, y = centres[arrow.start], tops[layers[arrow.start]] + heights[arrow.start]
        path = f"M{x:.0f} {y:.0f}"
        for upper, lower in pairwise(route):
            x0, x1, y1 = centres[upper], centres[lower], tops[layers[lower]]
            y0 = tops[layers[upper]] + tallest[layers[upper]]
            middle = (y0 + y1) / 2
            path += f"V{y0:.0f}C{x0:.0f} {middle:.0f} {x1:.0f} {middle:.0f} {x1:.0f} {y1:.0f}"
        stroke = BOLD if (arrow.start, arrow.end) in steps else 'stroke="#8892a0"'
        parts.append(f'<path d="{path}m-3 -6l3 6l3 -6" fill="none" {stroke}/>')
    for k, box in enumerate(boxes):
        right.append(centres[k] + widths[k] / 2)
        parts.append(_box(box, texts[k], centres[k], tops[layers[k]], widths[k], heights[k]))
    width, height = f"{max(right) + GAP:.0f}", f"{tops[-1] - SPACING + GAP:.0f}"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="12">',
            f"<title>{_text(drawing.title)}</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>",
        ]
    )


def shade(heat: float) -> str:
    """The colour of a heat from 0 to 1."""
    return f"hsl(24,100%,{100 - 38 * heat:.0f}%)"


def _box(box: Box, lines: list[str], x: float, y: float, width: float, height: float) -> str:
    fill = "#e4edfa" if box.is_round else shade(box.heat)
    tip = "\n".join(map(_text, filter(None, (*box.lines, box.group, box.tip))))
    stroke = BOLD if box.is_on_path else 'stroke="#566070"'
    shape = (
        f'<rect x="{x - width / 2:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" '
        f'rx="{13 if box.is_round else 3}" fill="{fill}" {stroke}/>'
    )
    texts = (
        f'<text x="{x:.0f}" y="{y + PADDING + 11 + k * LINE:.0f}" text-anchor="middle" '
        f'fill="{"#444c58" if k else "black"}">{_text(line)}</text>'
        for k, line in enumerate(lines)
    )
    return f"<g><title>{tip}</title>{shape}{''.join(texts)}</g>"


def _cut(text: str) -> str:
    return text if len(text) <= MAX_LETTERS else text[: MAX_LETTERS - 1] + "…"


def _text(text: str) -> str:
    return escape(printable(text))
