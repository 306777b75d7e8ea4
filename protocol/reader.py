"""Reading a plain ZeroMQ socket from asyncio, without starving the loop."""

import asyncio
from collections.abc import Callable

import zmq

from beliefwire.protocol.sockets import Socket

DRAIN_MESSAGES = 256


class SocketReader:
    """Hands each arriving message to a callback. The socket's descriptor is edge-triggered: `wake` after a send."""

    def __init__(self, socket: Socket, deliver: Callable[[list[zmq.Frame]], None]) -> None:
        self._socket, self._deliver = socket, deliver
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(socket.fileno(), self._drain)
        self.wake()

    def wake(self) -> None:
        self._loop.call_soon(self._drain)

    def close(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()

    def _drain(self) -> None:
        for _ in range(DRAIN_MESSAGES):
            if self._socket.closed or not self._socket.poll(0):
                return
            self._deliver(self._socket.recv_multipart(copy=False))
        self.wake()
