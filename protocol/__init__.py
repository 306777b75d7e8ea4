"""What crosses the wire: messages, their encoding, faults, events, sockets and keys."""
