"""What is done with runs: theory, plots, reports, exports, sweeps and the reproductions."""
