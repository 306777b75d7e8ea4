"""What theory predicts for a plan."""
