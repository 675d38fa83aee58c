"""Rules for Python's own numbers, and for `math`."""
