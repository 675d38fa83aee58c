"""Decides which trace serves a call, when to trace again, and when to fall back."""
