"""`ProfileReport`: a summary, and its outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .chrome_trace import chrome_trace
from .document import json_text, message
from .spreadsheet import csv_text
from .summary import Summary
from .table import table

if TYPE_CHECKING:
    from ..files.schema.profile_pb2 import Profile


class ProfileReport(Summary):
    """What `profile` found. docs/profiler.md lists the fields."""

    def __repr__(self) -> str:
        return table(self)

    def to_json(self) -> str:
        """Every figure, with the fields of `to_proto`. One that does not exist is null."""
        return json_text(self)

    def to_csv(self) -> str:
        """A row for the whole run, and for each op, op type and source line."""
        return csv_text(self)

    def to_chrome_trace(self) -> str:
        """The last run's timeline, for Perfetto or chrome://tracing."""
        return chrome_trace(self)

    def to_proto(self) -> Profile:
        """A message of proto/jitinterp/files/schema/profile.proto."""
        return message(self)

    def to_html(self) -> str:
        """A page that needs no other file."""
        from .html import page

        return page(self)

    def _repr_html_(self) -> str:
        from .html import notebook

        return notebook(self)
