"""One agent as an OS process: a thin loop that feeds the core and carries out its effects.

It waits in one place, a blocking receive with a timeout. Context switches and system calls are most of a round's cost,
and an asyncio loop would add to both.
"""

import os
import traceback
from contextlib import suppress
from math import ceil, inf
from time import monotonic, sleep
from typing import Any

import zmq

from beliefwire.agent import plugins
from beliefwire.agent.beliefs import Belief
from beliefwire.agent.core.agent import Agent, Effects, Input, Timeout, Unreadable
from beliefwire.agent.process.checkpoints import Checkpoints
from beliefwire.agent.process.sockets import AgentSockets, Place
from beliefwire.agent.process.traced_agent import make_agent
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import Malformed, bundle, unbundle
from beliefwire.protocol.sockets import LOCAL_USER

LONGEST_WAIT_S = 2.0  # between looks at whether the host is still there
ROUNDING_S = 0.0005  # ZeroMQ counts whole milliseconds, so a timeout this much too long is left alone.
_DONTWAIT = int(zmq.DONTWAIT)
_resumptions: list[int] = []


def note_resumption(number: int, _: object) -> None:
    """The handler of SIGCONT."""
    _resumptions.append(number)


def run_agent(launch: m.Launch, place: Place, model: Belief | None) -> None:
    """Live until killed, or until the host is gone."""
    spec, parent, sockets, agent = launch.spec, os.getppid(), AgentSockets(launch, place), None
    try:
        checkpoints = Checkpoints(place.checkpoint_stem, spec.run)
        agent = make_agent(spec, checkpoints.latest() if spec.restart else None, place.traces, model)
        sockets.tell_host(m.Listening(spec.agent, spec.incarnation, os.getpid(), place.inbox_address, sockets.port))
        _Driver(agent, sockets, checkpoints, parent).run()
    except Exception as error:
        traceback.print_exc()
        at_start = m.Failed(spec.agent, spec.incarnation, f"before its first round: {plugins.explain(error)}")
        sockets.tell_host(agent.blame(error) if agent else at_start)
        while os.getppid() == parent:
            sleep(LONGEST_WAIT_S)


class _Driver:
    def __init__(self, agent: Agent, sockets: AgentSockets, checkpoints: Checkpoints, parent: int) -> None:
        self._agent, self._sockets, self._checkpoints, self._parent = agent, sockets, checkpoints, parent
        self._receive = self._receive_by_key if sockets.port else sockets.inbox.recv
        self._epoch_s = 0.0  # when the run's clock was at zero
        self._speaker = LOCAL_USER  # who sent the last message, going by its key
        self._connecting: list[Any] | None = None  # the first links, until their handshakes are done

    def run(self) -> None:
        self._carry_out(self._agent.step(Timeout(), 0.0))
        self._wait_for_start()
        agent, timeout_s, now_s = self._agent, inf, monotonic() - self._epoch_s
        while True:
            if now_s >= agent.deadline_s:
                now_s = self._on_deadline()
                continue
            # Setting the timeout costs more than a send, so it is left alone while the agent's slack allows.
            if now_s + timeout_s > agent.deadline_s + agent.slack_s:
                timeout_s = self._set_timeout(agent.slack_s or agent.deadline_s - now_s)
            try:
                now_s = self._take(self._receive())
            except zmq.Again:
                now_s = monotonic() - self._epoch_s
                if now_s < agent.deadline_s:
                    timeout_s = self._set_timeout(agent.deadline_s - now_s)

    def _take(self, data: bytes) -> float:
        """Hand what was received to the agent. Returns the time."""
        try:
            messages = unbundle(data)
        except Malformed:
            messages = (Unreadable(),)
        for message in messages:
            if self._speaker or type(message) is not m.Frame:
                message = self._screen(message)
            now_s = monotonic() - self._epoch_s
            if effects := self._agent.step(message, now_s):
                self._carry_out(effects)
        return now_s

    def _screen(self, message: Any) -> Input:
        """A neighbour may speak only for itself, and only the host gives commands. Two concern the driver."""
        if isinstance(message, m.Frame | m.Status):
            return message if self._speaker in (LOCAL_USER, message.sender) else Unreadable()
        if self._speaker != LOCAL_USER or not isinstance(message, m.AgentCommand):
            return Unreadable()
        if isinstance(message, m.Start):
            self._epoch_s = message.epoch_s
        elif isinstance(message, m.Connect):
            first = self._agent.phase is m.Phase.STARTING and not self._agent.spec.incarnation
            opened = [self._sockets.connect(*link, queue_until_up=not first) for link in message.addresses.items()]
            self._connecting = opened if first else None
        return message

    def _carry_out(self, effects: Effects | None) -> None:
        if effects is None:
            return
        if effects.checkpoint:
            self._checkpoints.save(effects.checkpoint)
        for names, data in bundle(effects.sends) if effects.sends else ():
            for name in names:
                try:  # noqa: SIM105 (a context manager would slow every send)
                    self._sockets.senders[name](data, _DONTWAIT)
                except (zmq.Again, KeyError):
                    pass  # The link is down or full, which the protocol treats as loss.
        for notice in effects.notices:
            self._sockets.tell_host(notice)

    def _wait_for_start(self) -> None:
        """Bring the links up, and say so."""
        inbox, spec = self._sockets.inbox, self._agent.spec
        while self._agent.phase is m.Phase.STARTING:
            watched = [(inbox, zmq.POLLIN), *((link, zmq.POLLOUT) for link in self._connecting or ())]
            ready = dict(zmq.zmq_poll(watched, int(LONGEST_WAIT_S * 1000)))
            self._connecting = self._connecting and [link for link in self._connecting if link not in ready]
            self._exit_if_orphaned()
            if inbox in ready:
                self._take(self._receive(_DONTWAIT))
            if self._connecting == []:
                self._connecting = None
                self._sockets.tell_host(m.Linked(spec.agent, spec.incarnation))

    def _on_deadline(self) -> float:
        """What has piled up is read first, so that a slow reader does not suspect its neighbours. Returns the time."""
        agent = self._agent
        with suppress(zmq.Again):
            for _ in range(64 + 4 * len(agent.spec.neighbours)):
                self._take(self._receive(_DONTWAIT))
        if (now_s := monotonic() - self._epoch_s) >= agent.deadline_s:
            self._carry_out(agent.step(Timeout(was_paused=bool(_resumptions)), now_s))
            _resumptions.clear()
        self._exit_if_orphaned()
        return monotonic() - self._epoch_s

    def _set_timeout(self, timeout_s: float) -> float:
        self._exit_if_orphaned()
        timeout_s = min(timeout_s, LONGEST_WAIT_S)
        self._sockets.inbox.set(zmq.RCVTIMEO, ceil(timeout_s * 1000))
        return timeout_s - ROUNDING_S

    def _exit_if_orphaned(self) -> None:
        if os.getppid() != self._parent:
            raise SystemExit

    def _receive_by_key(self, flags: int = 0) -> Any:
        inbox = self._sockets.inbox
        frame = inbox.recv(flags, copy=False)
        self._speaker = frame.get("User-Id")  # type: ignore[assignment]
        if not frame.more:
            return frame.bytes
        while inbox.recv(copy=False).more:
            pass
        return b""  # A message of several parts is malformed as a whole.
