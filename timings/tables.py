"""Markdown tables for standard output, and notes of progress for standard error."""

import sys
from collections.abc import Sequence


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def figure(value: float) -> str:
    """At least three significant digits, with no exponent."""
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{value:,.{decimals}f}"


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """The first row is the heading. The first column is text, and the others are figures."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    print(f"\n## {title}\n")
    for name, *cells in [rows[0], rule, *rows[1:]]:
        padded = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
        print(f"| {name.ljust(first)} | {' | '.join(padded)} |", flush=True)
