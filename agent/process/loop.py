"""One agent as an OS process: a thin loop that feeds the core and carries out its effects.

It waits in one place, a blocking receive with a timeout. Context switches and system calls are most of a round's cost,
and an asyncio loop would add to both.
"""

import os
import sys
import traceback
from contextlib import suppress
from math import ceil, inf
from time import monotonic, sleep
from typing import Any

import zmq

from beliefwire.agent import plugins
from beliefwire.agent.core import AgentCore, create_core
from beliefwire.agent.process.checkpoints import Checkpoints
from beliefwire.agent.process.sockets import Links, Place
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import UNREADABLE, Malformed, decode, pack, read_frame
from beliefwire.protocol.sockets import LOCAL_USER

LONGEST_WAIT_S = 2.0  # between looks at whether the host is still there
ROUNDING_S = 0.0005  # ZeroMQ counts whole milliseconds, so a timeout this much too long is left alone
EARLY_FRAMES = 100_000
_DONTWAIT = int(zmq.DONTWAIT)
_resumptions: list[int] = []


def note_resumption(number: int, _: object) -> None:
    """The handler of SIGCONT."""
    _resumptions.append(number)


def run_agent(spec: m.Spawn, place: Place) -> None:
    """Live until killed, or until the host is gone."""
    parent = os.getppid()
    _schedule_as_batch(True)
    links = Links(spec, place)
    _schedule_as_batch(bool(spec.partners))
    core = None
    try:
        checkpoints = Checkpoints(place.checkpoint_stem, spec.run)
        core = create_core(spec, checkpoints.latest() if spec.restart else None)
        links.tell_host(m.Listening(spec.agent, spec.incarnation, os.getpid(), place.inbox_address, links.port))
        _Driver(core, links, checkpoints, parent).run()
    except Exception as error:
        traceback.print_exc()
        at_start = m.Failed(spec.agent, spec.incarnation, f"before its first round: {plugins.explain(error)}")
        links.tell_host(core.blame(error) if core else at_start)
        while os.getppid() == parent:
            sleep(LONGEST_WAIT_S)


def _schedule_as_batch(batch: bool) -> None:
    """A thread under SCHED_BATCH waits its turn when woken. ZeroMQ's I/O thread inherits it, so as not to cut a sender
    short. An agent that works in pairs keeps it too, having no use for one neighbour's frame before the others'."""
    if sys.platform == "linux":
        with suppress(OSError):  # some sandboxes forbid it
            os.sched_setscheduler(0, os.SCHED_BATCH if batch else os.SCHED_OTHER, os.sched_param(0))


class _Driver:
    def __init__(self, core: AgentCore, links: Links, checkpoints: Checkpoints, parent: int) -> None:
        self._core, self._links, self._checkpoints, self._parent = core, links, checkpoints, parent
        self._receive = self._receive_by_key if links.port else links.inbox.recv
        self._epoch_s = 0.0
        self._connected = self._started = False
        self._speaker = LOCAL_USER  # who sent the last message, going by its key
        self._connecting: list[Any] = []
        self._early: list[m.Frame] = []  # from neighbours that started sooner, until the run's clock is known

    def run(self) -> None:
        """A round's steps are written out here, since on cold caches each call adds a percent or two to it."""
        self._core.prefetch()
        self._wait_for_start()
        core, receive, senders, epoch_s = self._core, self._receive, self._links.senders, self._epoch_s
        outbox, notices = core.outbox, core.notices
        take_frame = self._take_frame if self._links.port else core.receive
        saves_always, saves_sometimes = (core.spec.checkpoints == when for when in ("always", "sometimes"))
        now_s, timeout_s = monotonic() - epoch_s, inf
        while True:
            if (notices and saves_sometimes) or (saves_always and (notices or outbox)):
                self._checkpoints.save(core.checkpoint())
            if outbox:
                for names, frame in outbox:
                    data = pack(frame)
                    for name in names:
                        try:  # noqa: SIM105 (a context manager would slow every send)
                            senders[name](data, _DONTWAIT)
                        except (zmq.Again, KeyError):
                            pass  # the link is down or full, which the protocol treats as loss
                outbox.clear()
            if notices:
                self._tell_host()
            if now_s >= core.deadline:
                self._on_deadline()
                now_s = monotonic() - epoch_s
                timeout_s = timeout_s if core.slack_s else inf
                continue
            if now_s + timeout_s > core.deadline + core.slack_s:
                timeout_s = self._set_timeout(core.slack_s or core.deadline - now_s)
            try:
                data = receive()
            except zmq.Again:
                now_s = monotonic() - epoch_s
                if now_s < core.deadline:
                    timeout_s = self._set_timeout(core.deadline - now_s)
                continue
            now_s = monotonic() - epoch_s
            try:
                frame = read_frame(data)
            except UNREADABLE:
                self._take_command(data)
            else:
                take_frame(frame, now_s)

    def _set_timeout(self, timeout_s: float) -> float:
        """This costs more than a send, so an agent that is kept busy leaves it at the core's slack."""
        self._exit_if_orphaned()
        timeout_s = min(timeout_s, LONGEST_WAIT_S)
        self._links.inbox.set(zmq.RCVTIMEO, ceil(timeout_s * 1000))
        return timeout_s - ROUNDING_S

    def _exit_if_orphaned(self) -> None:
        if os.getppid() != self._parent:
            raise SystemExit

    def _wait_for_start(self) -> None:
        """Bring the links up."""
        linked = False
        while not self._started:
            self._tell_host()
            watched = [(self._links.inbox, zmq.POLLIN), *((link, zmq.POLLOUT) for link in self._connecting)]
            ready = dict(zmq.zmq_poll(watched, int(LONGEST_WAIT_S * 1000)))
            self._connecting = [link for link in self._connecting if link not in ready]
            self._exit_if_orphaned()
            if self._links.inbox in ready:
                self._read()
            if not linked and not self._connecting and self._connected:
                linked = True
                self._links.tell_host(m.Linked(self._core.spec.agent, self._core.spec.incarnation))
        for frame in self._early:
            self._core.receive(frame, monotonic() - self._epoch_s)

    def _read(self) -> None:
        data = self._receive(_DONTWAIT)
        try:
            frame = read_frame(data)
        except UNREADABLE:
            self._take_command(data)
        else:
            self._take_frame(frame, monotonic() - self._epoch_s)

    def _take_frame(self, frame: m.Frame, now_s: float) -> None:
        if self._speaker and self._speaker != frame.sender:
            self._core.rejected += 1
        elif self._started:
            self._core.receive(frame, now_s)
        elif len(self._early) < EARLY_FRAMES:
            self._early.append(frame)

    def _take_command(self, data: bytes) -> None:
        try:
            command = decode(data) if self._speaker == LOCAL_USER else None
        except Malformed:
            command = None
        if command is None:
            self._core.rejected += 1
        else:
            self._obey(command)

    def _receive_by_key(self, flags: int = 0) -> Any:
        inbox = self._links.inbox
        frame = inbox.recv(flags, copy=False)
        self._speaker = frame.get("User-Id")  # type: ignore[assignment]
        if not frame.more:
            return frame.bytes
        while inbox.recv(copy=False).more:
            pass
        return b""  # a message of several parts is malformed as a whole

    def _obey(self, message: m.Message) -> None:
        if isinstance(message, m.Start):
            self._epoch_s, self._started = message.epoch_s, True
        elif isinstance(message, m.Connect):
            first = not self._connected and not self._core.spec.incarnation
            opened = [self._links.connect(*link, queue_until_up=not first) for link in message.addresses.items()]
            self._connecting, self._connected = opened if first else [], True
        self._core.command(message, monotonic() - self._epoch_s)

    def _on_deadline(self) -> None:
        """Read what has piled up first, so that a slow reader does not take its neighbours for silent."""
        core = self._core
        with suppress(zmq.Again):
            for _ in range(64 + 4 * len(core.peers)):
                self._read()
        if (now_s := monotonic() - self._epoch_s) >= core.deadline:
            core.on_timer(now_s, was_paused=bool(_resumptions))
            _resumptions.clear()
        self._exit_if_orphaned()

    def _tell_host(self) -> None:
        for notice in self._core.notices:
            self._links.tell_host(notice)
        self._core.notices.clear()
