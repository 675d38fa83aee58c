"""An interpreter of CPython bytecode: decoding, frames, attributes, containers and builtins."""
