"""An agent's sockets: one inbox, one way to its host, and one to each neighbour."""

from collections.abc import Callable
from typing import Any, NamedTuple

import zmq

from beliefwire.protocol import sockets
from beliefwire.protocol.codec import FRAME_OVERHEAD_BYTES, MAX_PAYLOAD_BYTES, encode, queue_messages
from beliefwire.protocol.messages import Launch, Notice


class Place(NamedTuple):
    """Where the host puts an agent."""

    host_address: str
    inbox_address: str
    interface: str  # to listen on for neighbours on other hosts; empty if there are none
    port: int
    checkpoint_stem: str
    log_path: str
    traces: str  # the folder
    core: int | None


class AgentSockets:
    def __init__(self, launch: Launch, place: Place) -> None:
        spec, self._secret = launch.spec, launch.secret_key
        self._keys = {neighbour.name: neighbour.public_key for neighbour in spec.neighbours}
        self._context = sockets.new_context(2 * len(spec.neighbours))
        self._to_host = sockets.connect(
            sockets.new_socket(self._context, zmq.PUSH, {zmq.SNDHWM: 0}), place.host_address
        )
        self._queue = queue_messages(spec.message_bytes)
        self._out: dict[str, sockets.Socket] = {}
        self.senders: dict[str, Callable[..., Any]] = {}
        limit = MAX_PAYLOAD_BYTES + 100 * FRAME_OVERHEAD_BYTES
        self.inbox = sockets.new_socket(self._context, zmq.PULL, {zmq.MAXMSGSIZE: limit, zmq.RCVHWM: self._queue})
        if place.interface:
            sockets.admit(self._context, {key: name for name, key in self._keys.items()})
            sockets.require_admission(self.inbox)
        self.inbox.bind(place.inbox_address)  # first, since a listener keeps the security that is set when it binds
        self.port = sockets.bind_secure(self.inbox, self._secret, place.interface, place.port) if place.interface else 0

    def tell_host(self, notice: Notice) -> None:
        self._to_host.send(encode(notice))

    def connect(self, name: str, address: str, queue_until_up: bool) -> sockets.Socket:
        """Open the link to a neighbour, in place of any to its earlier incarnation or address."""
        if name in self._out:
            self._out[name].close()
        link = sockets.new_socket(
            self._context, zmq.PUSH, {zmq.IMMEDIATE: int(not queue_until_up), zmq.SNDHWM: self._queue}
        )
        self._out[name] = sockets.connect(link, address, self._secret, self._keys[name])
        self.senders[name] = super(zmq.Socket, link).send  # the compiled method, without its Python wrapper
        return link
