import sys

import pytest

from jitinterp.dispatch import sharing


@pytest.fixture(autouse=True)
def own_traces(monkeypatch):
    """These tests read a function's programs, so it must not borrow those of an earlier test."""
    monkeypatch.setattr(sharing, "OWN_WRAPPERS", sys.maxsize)
