"""Messages to msgpack and back. Whatever does not fit the declared types raises `Malformed`."""

from typing import Any

import numpy as np
from msgspec import DecodeError
from msgspec.msgpack import Decoder, Encoder

from beliefwire.protocol.messages import Message

MAX_PAYLOAD_BYTES = 16 << 20
MAX_MESSAGE_BYTES = 64 << 20
QUEUE_BYTES = 4 << 20  # of frames that wait on one link, or the two that lockstep needs if they are larger
FRAME_OVERHEAD_BYTES = 48  # about what a frame adds to its payload


def _from_numpy(value: Any) -> Any:
    for base, kind in ((float | np.floating, float), (int | np.integer, int), (str, str), (np.bool_, bool)):
        if isinstance(value, base):
            return kind(value)
    raise TypeError(f"a message cannot hold a {type(value).__name__}")


encode = Encoder(enc_hook=_from_numpy).encode
_MESSAGE = Decoder(Message)


class Malformed(ValueError):
    """Bytes that are no message of this protocol version."""


def decode(data: bytes, decoder: Decoder[Any] = _MESSAGE) -> Any:
    try:
        return decoder.decode(data)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Malformed(str(error)) from error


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
