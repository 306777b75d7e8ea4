"""A small process that forks agents, signals them and reaps them, for one host.

It has imported what agents need and nothing else, and has no thread or socket of ZeroMQ's, so a forked agent shares
nearly all of its memory. When the host goes, by whatever cause, it kills the agents and removes the private folder.
"""

import ctypes
import gc
import os
import selectors
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
from msgspec.structs import replace

from beliefwire.agent import plugins
from beliefwire.agent.beliefs import Belief, build_belief
from beliefwire.agent.core.agent import Agent
from beliefwire.agent.process.loop import note_resumption, run_agent
from beliefwire.agent.process.sockets import Place
from beliefwire.agent.rules import RULES, find_rule
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import decode, encode

REHEARSALS = 10  # Python specialises a function once it has run a few times.
PR_SET_PDEATHSIG = 1
if sys.platform == "linux":
    _PRCTL = ctypes.CDLL(None).prctl


class ForkServer:
    def __init__(self, host: socket.socket) -> None:
        self._host = host
        self._children: dict[int, tuple[str, int]] = {}
        self._pids: dict[str, int] = {}
        self._preloaded = False
        self._first_model: tuple[m.Model, Belief] | None = None  # It is built once, for all the agents that have it.
        self._wakeups = os.pipe()

    def serve(self) -> None:
        os.set_blocking(self._wakeups[1], False)
        signal.set_wakeup_fd(self._wakeups[1], warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGCONT, note_resumption)  # for the agents to inherit
        requests = msgpack.Unpacker(read_size=1 << 14)
        # select() cannot take the high descriptors of a caller with many open files.
        selector = selectors.PollSelector()
        for descriptor in (self._host.fileno(), self._wakeups[0]):
            selector.register(descriptor, selectors.EVENT_READ)
        while True:
            readable = [key.fd for key, _ in selector.select()]
            if self._wakeups[0] in readable:
                os.read(self._wakeups[0], 4096)
                self._reap()
            if self._host.fileno() in readable:
                if not (data := self._host.recv(1 << 14)):
                    return
                requests.feed(data)
                for agent, incarnation, order, place in requests:
                    if place:
                        self._fork(agent, incarnation, order, place)
                    elif agent in self._pids:
                        os.kill(self._pids[agent], signal.Signals[order])

    def kill_all(self) -> None:
        for pid in self._children:
            os.kill(pid, signal.SIGKILL)
        for pid in self._children:
            os.waitpid(pid, 0)

    def _reap(self) -> None:
        while self._children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if child := self._children.pop(ended[0], None):
                if self._pids.get(child[0]) == ended[0]:
                    del self._pids[child[0]]
                self._host.sendall(msgpack.packb(encode(m.Exited(*child, os.waitstatus_to_exitcode(ended[1])))))

    def _preload(self, spec: m.Spawn) -> None:
        """Import users' code once, for all agents to share. If that fails, each agent will say why."""
        with suppress(Exception):
            find_rule(spec.rule)
            self._first_model = spec.model, build_belief(spec.model)
            _rehearse(spec if spec.rule in RULES else replace(spec, rule="alone", rule_options={}))
        gc.freeze()  # or each agent's collector would write to, and so copy, every shared page
        gc.enable()
        self._preloaded = True

    def _fork(self, agent: str, incarnation: int, launch: bytes, place: list[Any]) -> None:
        """Only the child decodes its spec: each page that this process writes to is one more that is not shared."""
        if not self._preloaded:
            self._preload(decode(launch).spec)
        if pid := os.fork():
            self._children[pid] = (agent, incarnation)
            self._pids[agent] = pid
            return
        try:
            signal.set_wakeup_fd(-1)
            for descriptor in (self._host.detach(), *self._wakeups):
                os.close(descriptor)
            command, placed = decode(launch), Place(*place)
            _prepare_process(command.spec, placed)
            described, built = self._first_model or (None, None)
            run_agent(command, placed, built if command.spec.model == described else None)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)


def _rehearse(spec: m.Spawn) -> None:
    """Run an agent without neighbours, so that the interpreter fills its caches once and not in every child."""
    timing = spec.timing._replace(free=False, tick_s=0.0)
    alone = replace(spec, neighbours=[], partners=[], faults=[], outage_rounds=[], rounds=2, timing=timing)
    observations = np.ones((2, build_belief(spec.model).likelihood.width)).tobytes()
    for _ in range(REHEARSALS):
        agent = Agent(decode(encode(m.Launch(spec.agent, alone, b""))).spec)
        for command in (m.Observations(spec.agent, 1, observations, []), m.Start(spec.agent, 0.0)):
            encode(agent.step(decode(encode(command)), 0.0))


def _prepare_process(spec: m.Spawn, place: Place) -> None:
    if sys.platform == "linux":
        _PRCTL(PR_SET_PDEATHSIG, signal.SIGKILL)  # A paused agent cannot see for itself that its parent has died.
        with suppress(OSError):  # Some sandboxes forbid both calls.
            # A thread under SCHED_BATCH waits its turn when woken, so a sender is not cut short by its listener.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            if place.core is not None:
                os.sched_setaffinity(0, [place.core])
    if place.log_path:
        log = os.open(place.log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        os.write(log, f"agent {spec.agent!r}, incarnation {spec.incarnation}, pid {os.getpid()}\n".encode())
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)


def main() -> None:
    descriptor, private_folder = sys.argv[1:]
    plugins.restore_readings(Path(private_folder, "code"))
    server = ForkServer(socket.socket(fileno=int(descriptor)))
    try:
        with suppress(ConnectionError):
            server.serve()
    finally:
        server.kill_all()
        shutil.rmtree(private_folder, ignore_errors=True)
