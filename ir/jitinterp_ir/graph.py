"""`Graph`: a structure, with its text and its pictures."""

from . import dot, picture, svg
from .nodes import Structure
from .printer import to_text

MAX_PICTURED = 1000


class Graph(Structure):
    """A program on arrays, in one or more stages. `str(graph)` is its text form."""

    __slots__ = ()

    def to_dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        return dot.to_dot(picture.draw(self))

    def to_svg(self) -> str:
        """The graph as an SVG picture. It needs no Graphviz."""
        return svg.to_svg(picture.draw(self))

    def _repr_svg_(self) -> str | None:
        """For notebooks, which show the text of a graph that is too large to take in."""
        return self.to_svg() if sum(1 for _ in self.nodes) <= MAX_PICTURED else None

    def __repr__(self) -> str:
        return to_text(self)
