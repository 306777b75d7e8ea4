"""Engines carry out a plan. Each is a function of the plan's recorder and a watcher, and returns an Outcome."""
