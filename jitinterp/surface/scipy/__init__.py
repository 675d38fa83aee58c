"""Rules for SciPy, which is never imported unless the user has imported it."""
