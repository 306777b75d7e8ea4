"""A file's bytes and text."""

import gzip
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from beliefwire.coordinator.scenario import limits
from beliefwire.protocol.errors import InputError


def suffix(path: Path) -> str:
    """The extension that tells the format, in lower case and past any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    try:
        limits.within(path.stat().st_size, limit, f"{path}: the size in bytes")
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(data) > limit:
        raise InputError(f"{path} unpacks to more than the limit of {limit:,} bytes.")
    return data


def read_text(path: Path, limit: int = limits.FILE_BYTES) -> str:
    """UTF-8, UTF-16 with its mark, or Windows-1252, with any line ends."""
    # An empty sample turns off the scoring, which takes valid UTF-8 with a rare character for Windows-1252.
    found = from_bytes(
        read_bytes(path, limit), steps=1, chunk_size=0, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if found is None or "\0" in str(found):
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    return str(found).replace("\r\n", "\n").replace("\r", "\n")
