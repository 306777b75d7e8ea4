"""Messages to msgpack and back. Whatever does not fit the declared types raises `Malformed`."""

from typing import Any, Literal, get_args

import numpy as np
from msgspec import DecodeError, Raw
from msgspec.msgpack import Decoder, Encoder

from beliefwire.protocol.messages import VERSION, Frame, Message

MAX_PAYLOAD_BYTES = 16 << 20
MAX_MESSAGE_BYTES = 64 << 20
FRAME_OVERHEAD_BYTES = 48  # about what a frame adds to its payload


def _plain(value: Any) -> Any:
    for base, kind in ((float | np.floating, float), (int | np.integer, int), (str, str), (np.bool_, bool)):
        if isinstance(value, base):
            return kind(value)
    raise TypeError(f"a message cannot hold a {type(value).__name__}")


pack = Encoder(enc_hook=_plain).encode
read_frame = Decoder(Frame).decode  # raises one of UNREADABLE
UNREADABLE = (DecodeError, UnicodeDecodeError, RecursionError)
_NAMED = Decoder(tuple[Literal[1], str, Raw])
_BODIES = {kind.__name__: Decoder(kind) for kind in get_args(Message)}


class Malformed(ValueError):
    """Bytes that are no message of this protocol version."""


def encode(message: Message) -> bytes:
    return pack((VERSION, type(message).__name__, message))


def read(decoder: Decoder[Any], data: bytes | Raw) -> Any:
    try:
        return decoder.decode(data)
    except UNREADABLE as error:
        raise Malformed(str(error)) from error


def decode(data: bytes) -> Any:
    """A message of the control path."""
    _, name, body = read(_NAMED, data)
    if name not in _BODIES:
        raise Malformed(f"no message is called {name!r:.40}")
    return read(_BODIES[name], body)


def holds_numbers(payload: bytes, allow_impossible: bool) -> bool:
    """Whether float64 bytes are all finite, or -inf where a hypothesis may be impossible."""
    exponents = payload[7::8]
    if 127 not in exponents and 255 not in exponents:  # spares nearly every message a numpy call
        return True
    values = np.frombuffer(payload, "<f8")
    return bool((values < np.inf).all() if allow_impossible else np.isfinite(values).all())
