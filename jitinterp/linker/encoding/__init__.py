"""Writes the words of a program: its prologue of guards, its body, and its memory plan."""
