"""The native loop, and the linker that turns bytecode into its programs.

Bytecode says nothing of memory. Linking fixes the strides of a stage's inputs, and from them works
out every view, loop and buffer, so that a call has only checks, allocations and launches left:

    link -> schedule (layout, launches) -> encode (arena, assembler) -> dispatcher -> loop
"""
