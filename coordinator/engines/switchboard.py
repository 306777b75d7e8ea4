"""The coordinator's socket for remote hosts, with a lossless channel to each."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

import zmq

from beliefwire.protocol import sockets
from beliefwire.protocol.channel import PULSE_S, Channel, VersionMismatch, open_envelope
from beliefwire.protocol.codec import Malformed
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.keys import Credentials
from beliefwire.protocol.messages import Message
from beliefwire.protocol.pump import Pump


@dataclass(eq=False)
class Line:
    """One host process, from its start to its end."""

    channel: Channel
    route: bytes
    address: str = ""  # where its connection comes from
    quiet_s: float = 0.0  # counted in pulses, so that a coordinator that was busy blames nobody
    reconnected: bool = False
    agents: set[str] = field(default_factory=set)


class Switchboard:
    def __init__(self, interface: str, port: int, keys: Credentials) -> None:
        self._context = sockets.new_context(4)
        sockets.admit(self._context, {keys.peer: "host"})
        self._socket = sockets.new_socket(self._context, zmq.ROUTER)
        try:
            self.port = sockets.bind_secure(self._socket, keys.secret, interface, port)
        except zmq.ZMQError as error:
            self._socket.close()
            self._context.term()
            raise InputError(f"cannot listen on {interface}:{port}: {zmq.strerror(error.errno or 0)}.") from None
        self._lines: dict[int, Line] = {}
        self._flush_due = False

    def start(self, deliver: Callable[[Line, Message], None], tell: Callable[[str], None]) -> None:
        self._deliver, self._tell = deliver, tell
        self._pump = Pump(self._socket, self._take)
        self._pulse = asyncio.create_task(self._keep_pulse())

    async def stop(self) -> None:
        """Gives the hosts that can still hear a moment to acknowledge what they were last sent."""
        until_s = monotonic() + 5
        while monotonic() < until_s and any(
            line.quiet_s < 2 and not line.channel.settled for line in self._lines.values()
        ):
            await asyncio.sleep(0.02)
        self._pulse.cancel()
        self._pump.close()
        self._context.term()

    def post(self, line: Line, message: Message) -> None:
        line.channel.post(message)
        if not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        for line in self._lines.values():
            while line.channel.has_news and line.quiet_s < 2:
                self._send(line.route, line.channel)

    def _send(self, route: bytes, channel: Channel) -> None:
        if not self._socket.closed:  # a ROUTER drops what it cannot deliver, and the channel sends that again
            self._socket.send_multipart([route, channel.seal()])
            self._pump.wake()

    async def _keep_pulse(self) -> None:
        while True:
            await asyncio.sleep(PULSE_S)
            for line in self._lines.values():
                line.quiet_s += PULSE_S
                if line.quiet_s < 2:
                    line.channel.watch(monotonic())
                    self._send(line.route, line.channel)
            self._flush()

    def _take(self, frames: list[zmq.Frame]) -> None:
        route, address = frames[0].bytes, str(frames[-1].get("Peer-Address"))
        with suppress(Malformed):
            try:
                envelope = open_envelope(frames[1].bytes if len(frames) == 2 else b"")
            except VersionMismatch as error:
                self._tell(f"Refused a host at {address}: it speaks {error}.")
                return self._send(route, Channel(0))  # an envelope starts with the version, so it learns ours
            if envelope.session not in self._lines and envelope.received:
                return self._send(route, Channel(0))  # it belongs to an earlier run
            line = self._lines.setdefault(envelope.session, Line(Channel(envelope.session), route))
            line.reconnected |= route != line.route
            line.route, line.address, line.quiet_s = route, address, 0.0
            for message in line.channel.accept(envelope):
                self._deliver(line, message)
        return None
