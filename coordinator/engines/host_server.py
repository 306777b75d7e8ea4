"""The coordinator's socket for remote hosts, with a lossless channel to each."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

import zmq

from beliefwire.protocol import sockets
from beliefwire.protocol.channel import HEARTBEAT_S, Channel, VersionMismatch, open_envelope
from beliefwire.protocol.codec import Malformed
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.keys import Credentials
from beliefwire.protocol.messages import Message
from beliefwire.protocol.reader import SocketReader


@dataclass(eq=False)
class HostConnection:
    """One host process, from its start to its end."""

    channel: Channel
    route: bytes
    address: str = ""  # where its connection comes from
    quiet_s: float = 0.0  # counted in heartbeats, so that a coordinator that was busy blames nobody
    reconnected: bool = False
    agents: set[str] = field(default_factory=set)


class HostServer:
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
        self._hosts: dict[int, HostConnection] = {}
        self._flush_due = False

    def start(self, deliver: Callable[[HostConnection, Message], None], tell: Callable[[str], None]) -> None:
        self._deliver, self._tell = deliver, tell
        self._reader = SocketReader(self._socket, self._take)
        self._heartbeats = asyncio.create_task(self._send_heartbeats())

    async def stop(self) -> None:
        """Gives the hosts that can still hear a moment to acknowledge what they were last sent."""
        until_s = monotonic() + 5
        while monotonic() < until_s and any(
            host.quiet_s < 2 and not host.channel.settled for host in self._hosts.values()
        ):
            await asyncio.sleep(0.02)
        self._heartbeats.cancel()
        self._reader.close()
        self._context.term()

    def post(self, host: HostConnection, message: Message) -> None:
        host.channel.post(message)
        if not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        for host in self._hosts.values():
            while host.channel.has_news and host.quiet_s < 2:
                self._send(host.route, host.channel)

    def _send(self, route: bytes, channel: Channel) -> None:
        if not self._socket.closed:  # a ROUTER drops what it cannot deliver, and the channel sends that again
            self._socket.send_multipart([route, channel.next_envelope()])
            self._reader.wake()

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            for host in self._hosts.values():
                host.quiet_s += HEARTBEAT_S
                if host.quiet_s < 2:
                    host.channel.watch(monotonic())
                    self._send(host.route, host.channel)
            self._flush()

    def _take(self, frames: list[zmq.Frame]) -> None:
        route, address = frames[0].bytes, str(frames[-1].get("Peer-Address"))
        with suppress(Malformed):
            try:
                envelope = open_envelope(frames[1].bytes if len(frames) == 2 else b"")
            except VersionMismatch as error:
                self._tell(f"Refused a host at {address}: it speaks {error}.")
                return self._send(route, Channel(0))  # an envelope starts with the version, so it learns ours
            if envelope.session not in self._hosts and envelope.received:
                return self._send(route, Channel(0))  # it belongs to an earlier run
            host = self._hosts.setdefault(envelope.session, HostConnection(Channel(envelope.session), route))
            host.reconnected |= route != host.route
            host.route, host.address, host.quiet_s = route, address, 0.0
            for message in host.channel.accept(envelope):
                self._deliver(host, message)
        return None
