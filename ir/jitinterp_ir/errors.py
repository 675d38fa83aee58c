"""The errors that building, reading and checking a graph can raise."""


class JitError(Exception):
    """The base of every exception that jitinterp defines."""


class GraphError(JitError, ValueError):
    """A graph, or a step in building one, is ill-formed."""


class ParseError(GraphError):
    """A text is not a graph. `line` and `column` count from 1."""

    def __init__(self, reason: str, line: int, column: int) -> None:
        super().__init__(reason, line, column)
        self.reason, self.line, self.column = reason, line, column

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.reason}"
