"""ZeroMQ sockets with safe settings. Every TCP socket is made here, and none without CURVE."""

import resource
import threading
from collections.abc import Mapping
from contextlib import suppress

import zmq
from zmq.utils import z85

from beliefwire.protocol.codec import MAX_MESSAGE_BYTES

Socket = zmq.Socket[bytes]
Context = zmq.Context[Socket]

LOCAL_USER = ""  # whoever came through the private folder; no agent has an empty name


def raise_descriptor_limit() -> int:
    """Lift this process's limit on open files as far as it may go, and return it."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for wanted in (10_240, 1 << 20):  # macOS refuses more than the first, whatever it calls its hard limit
        with suppress(ValueError, OSError):
            limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            if limit > resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def new_context(sockets: int) -> Context:
    context: Context = zmq.Context()
    context.set(zmq.MAX_SOCKETS, min(sockets + 16, int(context.get(zmq.SOCKET_LIMIT))))
    return context


def new_socket(context: Context, kind: int, options: Mapping[int, int] = {}) -> Socket:
    socket = context.socket(kind)
    for option, value in {zmq.LINGER: 0, zmq.MAXMSGSIZE: MAX_MESSAGE_BYTES, zmq.BACKLOG: 4096, **options}.items():
        socket.set(option, value)
    return socket


def admit(context: Context, users: Mapping[bytes, str]) -> None:
    """Let only these public keys into the context's servers. Their messages then carry the name as User-Id."""
    handler = new_socket(context, zmq.REP)
    handler.bind("inproc://zeromq.zap.01")

    def answer() -> None:
        with handler, suppress(zmq.ZMQError):
            while True:
                version, request, _, _, _, mechanism, *key = handler.recv_multipart()
                user = users.get(z85.encode(key[0])) if mechanism == b"CURVE" else LOCAL_USER
                status = b"400" if user is None else b"200"
                handler.send_multipart([version, request, status, b"", (user or "").encode(), b""])

    threading.Thread(target=answer, daemon=True).start()


def require_admission(socket: Socket) -> None:
    socket.zap_domain = b"beliefwire"
    socket.zap_enforce_domain = 1


def bind_secure(socket: Socket, secret: bytes, interface: str, port: int) -> int:
    """Listen on TCP for the keys given to `admit`. Port 0 takes any free one. Returns the port."""
    require_admission(socket)
    socket.curve_server = True
    socket.curve_secretkey = secret
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 30  # frees the connections of hosts that vanished
    socket.bind(f"tcp://{interface}:{port or '*'}")
    return int(socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])


def connect(socket: Socket, address: str, secret: bytes = b"", server: bytes = b"") -> Socket:
    if not address.startswith("ipc://"):
        socket.curve_secretkey = secret
        socket.curve_publickey = zmq.curve_public(secret)
        socket.curve_serverkey = server
        socket.connect_timeout = 2000
    socket.connect(address)
    return socket
