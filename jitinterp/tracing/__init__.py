"""The tracer: an interpreter of CPython bytecode that records what a function does to arrays."""
