"""Messages to msgpack and back. Whatever does not fit the declared types raises `Malformed`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import DecodeError
from msgspec.msgpack import Decoder, Encoder

from beliefwire.protocol.messages import Frame, Message, Status

MAX_PAYLOAD_BYTES = 16 << 20
MAX_MESSAGE_BYTES = 64 << 20
QUEUE_BYTES = 4 << 20  # of frames that wait on one link, or the two that lockstep needs if they are larger
FRAME_OVERHEAD_BYTES = 48  # about what a frame adds to its payload
BUNDLE_BYTES = 4096  # A queue of 1,000 bundles then stays within QUEUE_BYTES.


def _from_numpy(value: Any) -> Any:
    for base, kind in ((float | np.floating, float), (int | np.integer, int), (str, str), (np.bool_, bool)):
        if isinstance(value, base):
            return kind(value)
    raise TypeError(f"a message cannot hold a {type(value).__name__}")


encode = Encoder(enc_hook=_from_numpy).encode
_MESSAGE, _BUNDLE = Decoder(Message), Decoder(list[Frame | Status])
_SHORT_ARRAYS = [bytes([0x90 + length]) for length in range(16)]  # how msgpack begins an array of each length


class Malformed(ValueError):
    """Bytes that are no message of this protocol version."""


def decode(data: bytes, decoder: Decoder[Any] = _MESSAGE) -> Any:
    try:
        return decoder.decode(data)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Malformed(str(error)) from error


def bundle(sends: Sequence[tuple[Sequence[str], Frame | Status]]) -> Sequence[tuple[Sequence[str], bytes]]:
    """What to send to whom. Small messages for one neighbour go as one array, since ZeroMQ's cost is per message."""
    names, first = sends[0]
    is_pair = len(sends) > 1 and sends[1][0] is names
    if len(sends) <= 1 + 2 * is_pair:  # Most steps send one round's frame, or a pair of them to some neighbours.
        data = encode([first, sends[1][1]] if is_pair else first)
        if not is_pair or len(data) < BUNDLE_BYTES:
            return ((names, data),) if len(sends) < 3 else ((names, data), (sends[2][0], encode(sends[2][1])))
    return _bundle_by_neighbour(sends)


def _bundle_by_neighbour(sends: Sequence[tuple[Sequence[str], Frame | Status]]) -> list[tuple[Sequence[str], bytes]]:
    mail: dict[str, list[bytes]] = {}
    for names, message in sends:
        data = encode(message)
        for name in names:
            if name in mail:
                mail[name].append(data)
            else:
                mail[name] = [data]
    parcels: list[tuple[Sequence[str], bytes]] = []
    for name, parts in mail.items():
        if 1 < len(parts) < 16 and sum(map(len, parts)) < BUNDLE_BYTES:
            parts = [_SHORT_ARRAYS[len(parts)] + b"".join(parts)]
        for data in parts:
            parcels.append(((name,), data))
    return parcels


def unbundle(data: bytes) -> Sequence[Any]:
    """The messages in what was received. A bundle has an array where a single message has the name of its type."""
    return decode(data, _BUNDLE) if len(data) > 1 and data[1] >> 4 == 0x9 else (decode(data),)


def queue_messages(message_bytes: int) -> int:
    """How many messages may wait at each end of a link. ZeroMQ limits their number, and not their size."""
    return max(6, min(1000, QUEUE_BYTES // message_bytes))


def holds_numbers(payload: bytes, allow_impossible: bool) -> bool:
    """Whether float64 bytes are all finite, or -inf where a hypothesis may be impossible."""
    exponents = payload[7::8]
    if 127 not in exponents and 255 not in exponents:  # spares nearly every message a numpy call
        return True
    values = np.frombuffer(payload, "<f8")
    return bool((values < np.inf).all() if allow_impossible else np.isfinite(values).all())
