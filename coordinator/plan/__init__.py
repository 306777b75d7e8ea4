"""A scenario worked out in full, before anything runs."""
