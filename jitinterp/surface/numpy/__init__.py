"""Rules for NumPy's functions, methods and operators, a family to a file."""
