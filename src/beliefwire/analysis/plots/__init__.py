"""Figures of a stored run."""
