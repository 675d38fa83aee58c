"""Schedules turn the description of a kernel into kernel IR. They know nothing of LLVM."""
