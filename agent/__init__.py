"""One agent: its belief, its rule, its sans-IO core, its process, and the host that supervises it."""
