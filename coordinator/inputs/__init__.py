"""Reading users' files as they come."""
