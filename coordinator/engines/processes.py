"""One OS process for each agent: the loop that joins the coordinator's core to its hosts."""

import asyncio
import os
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, suppress
from time import monotonic
from typing import Protocol

import zmq

from beliefwire.agent.host.supervisor import Host
from beliefwire.coordinator.control.coordinator import Coordinator, Stage
from beliefwire.coordinator.control.launcher import Setup
from beliefwire.coordinator.engines.capacity import Needs, host_needs
from beliefwire.coordinator.engines.engine import Engine
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.outcome import Outcome, outcome_of
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.protocol import messages as m
from beliefwire.protocol.errors import RunError

SOCKET_BYTES = 100_000

Notify = Callable[[m.Notice], None]


class Hosts(Protocol):
    """The machines of a run."""

    is_remote: bool

    def open(self, notify: Notify, watcher: Watcher) -> AbstractAsyncContextManager[object]:
        """Entered once every host is there."""

    def send(self, command: m.Command) -> None: ...

    def locate(self, sender: str, receiver: m.Listening) -> str: ...

    def tend(self, core: Coordinator) -> None:
        """Called often, to tell the core what has become of the hosts."""


class ThisMachine:
    is_remote = False

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def open(self, notify: Notify, watcher: Watcher) -> Host:
        self._host = Host(self._recorder.plan.network.names, notify, self._recorder.store.path, "127.0.0.1")
        return self._host

    def send(self, command: m.Command) -> None:
        self._host.handle(command)

    def locate(self, sender: str, receiver: m.Listening) -> str:
        return f"tcp://127.0.0.1:{receiver.port}" if receiver.port else receiver.local_address

    def tend(self, core: Coordinator) -> None:
        if self._host.watcher.done():
            raise RunError("the host process was killed, and its agents with it")


class Processes(Engine):
    starts_processes = True

    def __init__(self, recorder: Recorder, watcher: Watcher, hosts: Hosts | None = None) -> None:
        super().__init__(recorder, watcher)
        self._hosts = hosts = hosts or ThisMachine(recorder)
        keys = [zmq.curve_keypair() for _ in self.plan.network.names] if hosts.is_remote or self.plan.over_tcp else None
        cores = 0 if hosts.is_remote else os.cpu_count() or 0
        setup = Setup(secrets.randbits(31), True, watcher.steers, hosts.is_remote, cores, keys)
        self._core = Coordinator(self.plan, setup, hosts.locate)
        self._news = asyncio.Event()
        self._errors: list[Exception] = []
        self._ended_s = 0.0

    @staticmethod
    def needs(plan: Plan) -> Needs:
        agents, arcs, least = plan.network.size, len(plan.network.speakers), host_needs(plan.network.size)
        beliefs_bytes = plan.message_bytes * (20 * agents + 3 * arcs)
        return least._replace(memory_bytes=least.memory_bytes + SOCKET_BYTES * arcs + beliefs_bytes)

    def run(self) -> None:
        # The loop has a thread of its own, since the caller's may be running one already, as a notebook's is.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, self.coordinate()).result()

    def outcome(self) -> Outcome:
        ended_s = self._core.ended_s or self._ended_s or monotonic()
        started_s = self._core.epoch_s or ended_s
        return outcome_of(self._core, started_s, ended_s - started_s)

    async def coordinate(self) -> None:
        async with self._hosts.open(self._notify, self.watcher):
            try:
                if not self.watcher.interrupted:
                    await self._loop()
            finally:
                self._ended_s = monotonic()

    async def _loop(self) -> None:
        core, look_s = self._core, 0.0
        core.launch(monotonic())
        self._dispatch()
        self.recorder.prepare()
        while core.stage is not Stage.OVER and not self.watcher.interrupted:
            if self._errors:
                raise self._errors[0]
            if monotonic() >= look_s:
                look_s = monotonic() + LOOK_S
                self._hosts.tend(core)
                self.recorder.collect(core)
                self.watcher.look(core, self.recorder)
            if monotonic() >= core.deadline_s:
                core.on_timer(monotonic())
            self._dispatch()
            self._news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), min(look_s, core.deadline_s) - monotonic())

    def _dispatch(self) -> None:
        for command in self._core.take_commands():
            self._hosts.send(command)

    def _notify(self, notice: m.Notice) -> None:
        if self._ended_s:  # The host is stopping the agents, so their exits are no news.
            return
        deadline_s = self._core.deadline_s
        try:
            self._core.notice(notice, monotonic())
            self._dispatch()
        except Exception as error:  # asyncio would only log it, and the run would hang.
            self._errors.append(error)
        if self._errors or self._core.stage is Stage.OVER or self._core.deadline_s < deadline_s:
            self._news.set()


ENGINE = Processes
