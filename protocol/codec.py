"""Messages to msgpack and back. Whatever does not fit the declared types raises `Malformed`."""

from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np
from msgpack import Packer, UnpackException, unpackb

from beliefwire.protocol.messages import VERSION, Message

MAX_PAYLOAD_BYTES = 16 << 20
MAX_MESSAGE_BYTES = 64 << 20
FRAME_OVERHEAD_BYTES = 48  # about what a frame adds to its payload

pack = Packer(buf_size=1024).pack  # msgpack.packb would map a large new buffer for every message


class Malformed(ValueError):
    """Bytes that are no message of this protocol version."""


def encode(message: Message) -> bytes:
    return pack((VERSION, type(message).__name__, message))


def unpack(data: bytes) -> Any:
    try:
        return unpackb(data)
    except (ValueError, TypeError, UnpackException) as error:
        raise Malformed(str(error)) from error


def decode(data: bytes) -> Any:
    """A neighbour's frame, as a plain list, or a control message."""
    try:
        item = unpackb(data)
        if len(item) == 3 and item[0] == VERSION:
            return _READERS[item[1]](item[2])
        version, run, sender, incarnation, round_, oldest, degree, sent_s, payload, goal = item
    except (ValueError, TypeError, KeyError, UnpackException) as error:
        raise Malformed(str(error)) from error
    if (
        version == VERSION
        and int is type(run) is type(incarnation) is type(round_) is type(oldest) is type(degree) is type(goal)
        and type(sender) is str
        and type(sent_s) is float
        and -1e12 < sent_s < 1e12
        and (type(payload) is bytes or payload is None)
    ):
        return item
    raise Malformed("not a message of this protocol version")


def decode_control(data: bytes) -> Message:
    message = decode(data)
    if type(message) is list:
        raise Malformed("a belief has no place on the control path")
    return message


def holds_numbers(payload: bytes, allow_impossible: bool) -> bool:
    """Whether float64 bytes are all finite, or -inf where a hypothesis may be impossible."""
    exponents = payload[7::8]
    if 127 not in exponents and 255 not in exponents:  # spares nearly every message a numpy call
        return True
    values = np.frombuffer(payload, "<f8")
    return bool((values < np.inf).all() if allow_impossible else np.isfinite(values).all())


@cache
def reader(hint: Any) -> Callable[[Any], Any]:
    """A function that checks unpacked data against a type hint, and builds that type."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda value: value
    if origin is UnionType:
        present = reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is list:
        element = reader(arguments[0])
        return lambda value: [*map(element, _of_type(value, list))]
    if origin is dict:
        entry = reader(arguments[1])
        return lambda value: {_of_type(key, str): entry(item) for key, item in _of_type(value, dict).items()}
    if hasattr(hint, "_fields"):
        fields = [reader(field) for field in hint.__annotations__.values()]

        def read_record(value: Any) -> Any:
            if len(_of_type(value, list)) != len(fields):
                raise Malformed(f"{hint.__name__} has {len(fields)} fields")
            return hint(*[read(item) for read, item in zip(fields, value, strict=True)])

        return read_record
    return lambda value: value if hint is float and type(value) is int else _of_type(value, hint)


def _of_type(value: Any, expected: type) -> Any:
    if type(value) is not expected:
        raise Malformed(f"expected {expected.__name__}, got {type(value).__name__}")
    return value


_READERS = {kind.__name__: reader(kind) for kind in get_args(Message)}
