"""Many runs at once: sweeps, and the reproductions of published experiments."""
