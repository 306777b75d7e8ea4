"""A page that shows a run, live or replayed, and lets a live one be broken by hand."""
