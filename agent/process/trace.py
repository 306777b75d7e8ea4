"""A trace: every input of one incarnation's core, and what each round made of them. It holds no key.

The file is a header and then blocks, each a length, a msgpack list of records and a checksum. It is written through a
memory map, so a block outlives SIGKILL the moment that it is written, at no system call.
A killed writer leaves zeros at the end.
"""

import mmap
import os
import re
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from struct import Struct
from zlib import crc32

from msgspec.msgpack import Decoder

from beliefwire import __version__
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import Malformed, decode, encode
from beliefwire.protocol.errors import InputError

FORMAT = 1
FOLDER, SUFFIX = "traces", ".trace"
HEADER = Struct("<4sI16s")  # magic, format, release
_MAGIC = b"BWTR"
_WORD = Struct("<I")
_pack_word = _WORD.pack
FIRST_WINDOW_BYTES, LARGEST_WINDOW_BYTES = 16 << 10, 128 << 10  # What is mapped counts as the agent's memory.


class Began(m.Tagged):
    spec: m.Spawn
    checkpoint: bytes  # empty if it began without one


class Received(m.Tagged, gc=False):
    now_s: float
    message: m.Frame | m.Status | m.AgentCommand | None  # None if it was unreadable


class TimedOut(m.Tagged, gc=False):
    now_s: float
    was_paused: bool


class Updated(m.Tagged, gc=False):
    """The end of a round, against which a replay is checked."""

    round: int
    belief: bytes
    message_checksum: int


class Raised(m.Tagged):
    error: str  # its type and text


class Full(m.Tagged):
    """The trace has reached its limit, and the agent has gone on without it."""


Record = Began | Received | TimedOut | Updated | Raised | Full
_BLOCK = Decoder(list[Record])


class DamagedTrace(InputError):
    pass


def stem_of(agent: str) -> str:
    """The start of the names of an agent's files. Its hash keeps apart names that differ only in unsafe characters."""
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', agent)[:40]}-{sha256(agent.encode()).hexdigest()[:12]}"


def trace_path(folder: str | Path, agent: str, incarnation: int) -> str:
    return f"{folder}/{stem_of(agent)}.{incarnation}{SUFFIX}"


def create(path: str) -> int:
    """A descriptor to write with. Only the owner may read the file, since it holds observations."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


class TraceWriter:
    def __init__(self, path: str, limit_bytes: int) -> None:
        self._path, self._limit_bytes, self._window_bytes = path, limit_bytes, FIRST_WINDOW_BYTES
        self._map: mmap.mmap | None = None
        self._end = self._room = 0  # where the mapped window ends in the file, and how much of it is unused
        self._is_full = False
        self._extend(HEADER.size)
        self._put(HEADER.pack(_MAGIC, FORMAT, __version__.encode()))
        self._room -= HEADER.size

    def write(self, records: list[Record]) -> None:
        body = encode(records)
        size = len(body) + 8
        if size > self._room and not self._make_room(size, records[0]):
            return
        self._room -= size
        self._put(_pack_word(size))  # It goes first and alone, so that a reader knows how long a torn block is.
        self._put(body + _pack_word(crc32(body)))

    def trim(self) -> None:
        """Give back the unused end of the file. A later block takes more again."""
        if self._map:
            self._map.close()
            self._map, self._end, self._room = None, self._end - self._room, 0
            os.truncate(self._path, self._end)

    def _make_room(self, size: int, first: Record) -> bool:
        if self._is_full:
            return False
        if self._end - self._room + size <= self._limit_bytes or isinstance(first, Began | Full):
            self._extend(size)
            return True
        self.write([Full()])
        self.trim()
        self._is_full = True
        return False

    def _extend(self, size: int) -> None:
        """Zeros are written out first, since a full disk would otherwise kill the process when it touched the map."""
        used = self._end - self._room
        room = max(size, min(self._window_bytes, self._limit_bytes - used))
        start = used - used % mmap.ALLOCATIONGRANULARITY
        try:
            with open(create(self._path), "r+b") as file:
                file.seek(used)
                file.write(bytes(room))
                file.flush()
                self._map = mmap.mmap(file.fileno(), used + room - start, offset=start)
        except OSError as error:
            raise OSError(f"cannot write a trace in {os.path.dirname(self._path)}: {error.strerror}") from None
        self._map.seek(used - start)
        self._put, self._end, self._room = self._map.write, used + room, room
        self._window_bytes = min(2 * self._window_bytes, LARGEST_WINDOW_BYTES)


def whole_blocks(data: bytes, start: int) -> Iterator[tuple[bytes, int]]:
    """Each block's body and where it ends, up to the first that is unfinished or damaged."""
    while start + 8 < (end := start + int.from_bytes(data[start : start + 4], "little")) <= len(data):
        body = data[start + 4 : end - 4]
        if _pack_word(crc32(body)) != data[end - 4 : end]:
            return
        yield body, (start := end)


def read_trace(path: Path) -> Iterator[Record]:
    """The records, up to any damage, at which it raises `DamagedTrace`."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DamagedTrace(f"{path} cannot be read: {error.strerror}.") from None
    _check_header(path, data)
    end = HEADER.size
    for body, end in whole_blocks(data, HEADER.size):
        try:
            yield from decode(body, _BLOCK)
        except Malformed:
            raise DamagedTrace(f"{path} has a record that this release cannot read, before byte {end:,}.") from None
    after = end + max(4, int.from_bytes(data[end : end + 4], "little"))
    if after > len(data) and any(data[end:]):
        raise DamagedTrace(f"{path} is cut short or damaged, at byte {end:,} of {len(data):,}.")
    if data.count(0, after) < len(data) - after:  # A kill can tear only the last block, which zeros follow.
        raise DamagedTrace(f"{path} is damaged at byte {end:,} of {len(data):,}.")


def _check_header(path: Path, data: bytes) -> None:
    if len(data) < HEADER.size or not data.startswith(_MAGIC):
        raise DamagedTrace(f"{path} is cut short, or is no trace.")
    _, version, padded = HEADER.unpack_from(data)
    if version > FORMAT:
        raise DamagedTrace(f"{path} has trace format {version}, and needs a newer beliefwire.")
    if (release := padded.rstrip(b"\0").decode(errors="replace")) != __version__[: len(padded)]:
        raise DamagedTrace(f"{path} was made by beliefwire {release}, and only that release's agents can replay it.")
