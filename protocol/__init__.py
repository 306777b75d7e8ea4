"""What crosses the wire: messages, their encoding, link faults, sockets and keys."""
