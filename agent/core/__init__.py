"""The agent without I/O. `Agent.step` in agent.py is its only entrance, and the other files are its parts."""
