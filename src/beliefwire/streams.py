"""Standard output and error that never raise, so that a closed pipe or a full disk cannot stop a run halfway."""

import io
import os
import sys
from typing import Any


class Stream(io.FileIO):
    """After a write has failed, the rest is dropped."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        if not self.failure:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return len(data)


def guard_streams() -> Stream:
    """Replaces `sys.stdout` and `sys.stderr`, and returns the stream beneath the first."""
    streams = []
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        old = getattr(sys, name)
        if old is None:  # The caller closed it, and the next file to be opened would take its number.
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            os.set_inheritable(descriptor, True)
        streams.append(Stream(descriptor, "w", closefd=False))
        new = io.TextIOWrapper(io.BufferedWriter(streams[-1]), old and old.encoding, "backslashreplace")
        new.reconfigure(line_buffering=bool(old and (old.line_buffering or old.write_through)))
        setattr(sys, name, new)
    return streams[0]
