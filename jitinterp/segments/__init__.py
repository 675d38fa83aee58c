"""Runs a function that has unknown calls: CPython runs a copy of it, which calls compiled segments.

`points` finds where a segment can begin or end. `driver` makes the copy, with `assembly`. `frame`
and `surveys` trace a segment, and `dispatch/splitting.py` decides which ones to keep.
"""
