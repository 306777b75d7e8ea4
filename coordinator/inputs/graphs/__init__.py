"""Graphs, generated or read from files."""
