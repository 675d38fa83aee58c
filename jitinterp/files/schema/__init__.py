"""Bindings that tools/generate_bindings.py makes from the schemas in proto/."""
