"""The supervisor of one machine's agents, and its link to a coordinator elsewhere."""
