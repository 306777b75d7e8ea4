"""Many runs at once: sweeps, hunts, and the reproductions of published experiments."""
