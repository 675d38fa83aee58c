"""The virtual machine: the native loop that runs linked programs, its opcodes and its threads."""
