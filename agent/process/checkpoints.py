"""Checkpoints: versioned, and safe against SIGKILL at any instant.

An agent writes to two files in turn, each with a length and a checksum, so one is always whole. That costs a few
microseconds, where renaming a new file into place would cost more than the round itself. Nothing is synced to disk:
checkpoints outlive a process, not a power cut.
"""

import os
from contextlib import suppress
from pathlib import Path
from struct import Struct
from typing import Any
from zlib import crc32

import msgpack
import numpy as np

FORMAT = 2
_HEADER = Struct("<4sIQQQI")  # magic, format, run, sequence, length, CRC-32 of the body
_MAGIC = b"BWCK"
_ARRAY, _TUPLE, _SET = 1, 2, 3


def dump(state: Any) -> bytes:
    return msgpack.packb(state, default=_pack_special, strict_types=True)


def load(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_unpack_special, strict_map_key=False)


def _pack_special(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))
    if isinstance(value, tuple | set):
        return msgpack.ExtType(_TUPLE if isinstance(value, tuple) else _SET, dump(list(value)))
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(
        f"a checkpoint cannot hold a {type(value).__name__}: keep a rule's state in arrays and plain values"
    )


def _unpack_special(code: int, data: bytes) -> Any:
    if code == _ARRAY:
        dtype, shape, values = msgpack.unpackb(data)
        return np.frombuffer(values, dtype).reshape(shape).copy()
    return (tuple if code == _TUPLE else set)(load(data))


class Checkpoints:
    def __init__(self, stem: str, run: int) -> None:
        self._paths = [stem + ".a", stem + ".b"]  # pathlib would cost every agent 0.3 MiB of copied pages
        self._run, self._sequence = run, 0
        self._files: list[int] = []

    def latest(self) -> Any:
        """The newest whole checkpoint of this run, or None."""
        found = []
        for path in self._paths:
            with suppress(FileNotFoundError):
                data = Path(path).read_bytes().ljust(_HEADER.size, b"\0")
                magic, version, run, sequence, length, checksum = _HEADER.unpack_from(data)
                body = data[_HEADER.size : _HEADER.size + length]
                if magic == _MAGIC and version > FORMAT:
                    raise ValueError(f"{path} has checkpoint format {version}, and needs a newer beliefwire")
                if magic == _MAGIC and run == self._run and body and crc32(body) == checksum:
                    found.append((sequence, body))
        if not found:
            return None
        self._sequence, body = max(found)
        return load(body)

    def save(self, state: Any) -> None:
        body = dump(state)
        self._sequence += 1
        data = _HEADER.pack(_MAGIC, FORMAT, self._run, self._sequence, len(body), crc32(body)) + body
        try:
            if not self._files:
                Path(self._paths[0]).parent.mkdir(parents=True, exist_ok=True)
                self._files = [os.open(path, os.O_WRONLY | os.O_CREAT, 0o600) for path in self._paths]
            written = 0
            while written < len(data):
                written += os.pwrite(self._files[self._sequence % 2], data[written:], written)
        except OSError as error:
            raise OSError(f"cannot write a checkpoint in {Path(self._paths[0]).parent}: {error.strerror}") from None
