"""Replays agents from their traces, in one process."""
