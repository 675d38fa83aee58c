"""The linker turns bytecode into programs for the VM.

Bytecode says nothing of memory. Linking fixes the strides of a stage's inputs, and from them works
out every view, loop and buffer, so that a call has only checks, allocations and launches left:

    link -> schedule (layout, forms, nests) -> encoding -> dispatcher
"""
