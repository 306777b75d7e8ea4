"""One agent as an OS process: its loop, sockets and checkpoints, and the fork server that starts it."""
