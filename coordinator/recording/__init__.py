"""From agents' reports to the run directory. Nothing here feeds back into the run."""
