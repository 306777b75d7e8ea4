"""The coordinator's core, which does no I/O."""
