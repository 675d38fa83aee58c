"""The text of the source lines that a profile names."""

import linecache
import os


def source_lines(file: str) -> list[str]:
    """A saved graph can name any file, so only Python's are read, and the cells of notebooks."""
    cached = linecache.cache.get(file, ())
    is_cell = len(cached) == 4 and cached[1] is None  # it has no time, as no file is behind it
    is_python = file.endswith((".py", ".pyw")) and os.path.isfile(file)
    return linecache.getlines(file) if is_cell or is_python else []
