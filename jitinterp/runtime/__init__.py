"""Bytecode, and the two loops that run it."""
