"""The renderer for CPUs: from kernel IR to LLVM IR."""
