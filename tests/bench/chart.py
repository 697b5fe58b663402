"""Draws the model-time ratios as an SVG bar chart, one panel for each thread count."""

import math
from html import escape

COLOURS = ("#2b6cb0", "#dd8a2e")
INK, GRID = "#222", "#ddd"
LABELS, PANEL, GAP, TOP = 120, 280, 24, 82  # widths, and the height above the bars
BAR, ROW = 13, 36


def text(x, y, words, anchor="start", style=""):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def line(x1, y1, x2, y2, colour):
    return f'<path d="M{x1:.1f} {y1}L{x2:.1f} {y2}" stroke="{colour}"/>'


def box(x, y, width, height, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def panel(left, title, rows, longest):
    unit, bottom = (PANEL - 34) / longest, TOP + ROW * len(rows)
    yield text(left, TOP - 12, title, style='font-weight="bold"')
    halves = math.floor(longest * 2)
    for half in range(0, halves + 1, 1 if halves <= 6 else 2):
        x = left + unit * half / 2
        yield line(x, TOP - 4, x, bottom, INK if half == 2 else GRID)
        yield text(x, bottom + 15, f"{half / 2:g}x", "middle")
    for row, ratios in enumerate(rows):
        for index, (ratio, colour) in enumerate(zip(ratios, COLOURS, strict=True)):
            y = TOP + ROW * row + (BAR + 1) * index
            low, high, middle = left + unit * ratio.low, left + unit * ratio.high, y + BAR / 2
            yield box(left, y, unit * ratio.median, BAR, colour)
            yield line(low, middle, high, middle, INK)
            yield box(round(high) + 3, y, 28, BAR, "white")  # keeps grid lines off the figure
            yield text(high + 4, y + BAR - 2, f"{ratio.median:.2f}", style='font-size="11"')


def svg(peers, leads):
    """`leads[threads][model]` holds a Spread for each of the two peers."""
    models = list(next(iter(leads.values())))
    longest = max(1, *(r.high for rows in leads.values() for row in rows.values() for r in row))
    width, height = LABELS + (PANEL + GAP) * max(len(leads), 2), TOP + ROW * len(models) + 26
    title = "opgate's speed at batch 1 in f32: above 1x it is ahead"
    shapes = [box(0, 0, width, height, "white")]
    shapes.append(text(LABELS, 20, title, style='font-size="14" font-weight="bold"'))
    for index, (peer, colour) in enumerate(zip(peers, COLOURS, strict=True)):
        x = LABELS + 140 * index
        shapes += [box(x, 32, BAR, BAR, colour), text(x + BAR + 5, 43, f"vs {peer}")]
    shapes += [
        line(LABELS + 270, 38.5, LABELS + 290, 38.5, INK),
        text(LABELS + 295, 43, "quartiles"),
    ]
    for row, model in enumerate(models):
        shapes.append(text(LABELS - 8, TOP + ROW * row + BAR + 4, model, "end"))
    for index, (threads, rows) in enumerate(leads.items()):
        heading = f"{threads} thread{'s' * (threads != 1)}"
        shapes += panel(LABELS + (PANEL + GAP) * index, heading, rows.values(), longest)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])
