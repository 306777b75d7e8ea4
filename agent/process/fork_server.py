"""A small process that forks agents, signals them and reaps them, for one host.

It has imported what agents need and nothing else, and has no thread or socket of ZeroMQ's, so a forked agent shares
nearly all of its memory. When the host goes, by whatever cause, it kills the agents and removes the private folder.
"""

import gc
import os
import select
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import Any

import msgpack
import numpy as np

from beliefwire.agent.beliefs import build_belief
from beliefwire.agent.core import create_core
from beliefwire.agent.process.loop import note_resumption, run_agent
from beliefwire.agent.process.sockets import Place
from beliefwire.agent.rules import RULES, find_rule
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import decode, encode

REHEARSALS = 10  # Python specialises a function once it has run a few times


class ForkServer:
    def __init__(self, host: socket.socket) -> None:
        self._host = host
        self._children: dict[int, tuple[str, int]] = {}
        self._pids: dict[str, int] = {}
        self._preloaded = False
        self._wakeups = os.pipe()

    def serve(self) -> None:
        os.set_blocking(self._wakeups[1], False)
        signal.set_wakeup_fd(self._wakeups[1], warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGCONT, note_resumption)  # for the agents to inherit
        requests = msgpack.Unpacker(read_size=1 << 14)
        while True:
            readable, _, _ = select.select([self._host.fileno(), self._wakeups[0]], [], [])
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
            _rehearse(spec if spec.rule in RULES else spec._replace(rule="alone", rule_options={}))
        gc.freeze()  # or each agent's collector would write to, and so copy, every shared page
        gc.enable()
        self._preloaded = True

    def _fork(self, agent: str, incarnation: int, spawn: bytes, place: list[Any]) -> None:
        """Only the child decodes its spec: each page that this process writes to is one more that is not shared."""
        if not self._preloaded:
            self._preload(decode(spawn))
        if pid := os.fork():
            self._children[pid] = (agent, incarnation)
            self._pids[agent] = pid
            return
        try:
            signal.set_wakeup_fd(-1)
            for descriptor in (self._host.detach(), *self._wakeups):
                os.close(descriptor)
            spec, settled = decode(spawn), Place(*place)
            _settle(spec, settled)
            run_agent(spec, settled)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)


def _rehearse(spec: m.Spawn) -> None:
    """Run an agent without neighbours, so that the interpreter fills its caches once and not in every child."""
    timing = spec.timing._replace(free=False, tick_s=0.0)
    spawn = encode(spec._replace(neighbours=[], partners=[], faults=[], halts=[], rounds=2, timing=timing))
    observations = np.ones((2, build_belief(spec.model).likelihood.width)).tobytes()
    for _ in range(REHEARSALS):
        core = create_core(decode(spawn))
        for command in (m.Observations(spec.agent, 1, observations, []), m.Start(spec.agent, 0.0)):
            core.command(decode(encode(command)), 0.0)
        for notice in core.notices:
            encode(notice)


def _settle(spec: m.Spawn, place: Place) -> None:
    if sys.platform == "linux" and place.core is not None:
        with suppress(OSError):  # some sandboxes forbid it
            os.sched_setaffinity(0, [place.core])
    if place.log_path:
        log = os.open(place.log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        os.write(log, f"agent {spec.agent!r}, incarnation {spec.incarnation}, pid {os.getpid()}\n".encode())
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)


def main() -> None:
    descriptor, private_folder = sys.argv[1:]
    server = ForkServer(socket.socket(fileno=int(descriptor)))
    try:
        with suppress(ConnectionError):
            server.serve()
    finally:
        server.kill_all()
        shutil.rmtree(private_folder, ignore_errors=True)
