"""Boxes and arrows, which `dot` and `svg` write out. Every label is plain text."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


class Box(NamedTuple):
    lines: tuple[str, ...]
    group: str = ""
    is_round: bool = False
    heat: float = 0.0  # from 0 to 1: how strongly it is shaded
    tip: str = ""
    is_on_path: bool = False  # in SVG such boxes are bold, as is the arrow from each to the next


class Arrow(NamedTuple):
    """From a box to a later one, by their numbers."""

    start: int
    end: int
    label: str = ""


@dataclass
class Drawing:
    title: str
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)

    def add(self, box: Box, sources: Iterable[tuple[int, str]] = ()) -> int:
        """Add a box, with a labelled arrow from each source, and return its number."""
        self.arrows += [Arrow(start, len(self.boxes), label) for start, label in sources]
        self.boxes.append(box)
        return len(self.boxes) - 1


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else "\ufffd" for c in text)
