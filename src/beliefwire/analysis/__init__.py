"""What is done with runs: theory, plots, reports and exports."""
