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
from beliefwire.coordinator.control.coordinator import Coordinator
from beliefwire.coordinator.control.specs import AgentSpecs
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.recording.outcome import Outcome, collect, conclude
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.protocol import messages as m
from beliefwire.protocol.errors import RunError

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
        if self._host.watcher.done() and core.stage != "over":
            core.fail("the host process was killed, and its agents with it")


def run_processes(recorder: Recorder, watcher: Watcher, hosts: Hosts | None = None) -> Outcome:
    # In a thread of its own, since the caller's may have a running loop, as a notebook's does.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coordinate(recorder, watcher, hosts or ThisMachine(recorder))).result()


async def coordinate(recorder: Recorder, watcher: Watcher, hosts: Hosts) -> Outcome:
    plan = recorder.plan
    over_tcp = hosts.is_remote or plan.scenario.timing.transport == "tcp"
    keys = [zmq.curve_keypair() for _ in plan.network.names] if over_tcp else []
    cores = 0 if hosts.is_remote else os.cpu_count() or 0
    specs = AgentSpecs(
        plan, secrets.randbits(31), on_real_clock=True, watched=watcher.steers, shared_cores=cores, keys=keys
    )
    core = Coordinator(specs, hosts.locate, may_restart_anyone=hosts.is_remote or watcher.steers)
    news = asyncio.Event()
    errors: list[Exception] = []

    def dispatch() -> None:
        commands, core.commands = core.commands, []
        for command in commands:
            hosts.send(command)

    def notify(notice: m.Notice) -> None:
        deadline = core.deadline
        try:
            core.notice(notice, monotonic())
            dispatch()
        except Exception as error:  # asyncio would only log it, and the run would hang
            errors.append(error)
        if errors or core.stage == "over" or core.deadline < deadline:
            news.set()

    async def steer() -> None:
        core.launch(monotonic())
        dispatch()
        recorder.prepare()
        look_s = 0.0
        while core.stage != "over" and not watcher.interrupted:
            if errors:
                raise errors[0]
            if monotonic() >= look_s:
                look_s = monotonic() + LOOK_S
                hosts.tend(core)
                collect(core, recorder)
                watcher.look(core, recorder)
            if monotonic() >= core.deadline:
                core.on_timer(monotonic())
            dispatch()
            news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), min(look_s, core.deadline) - monotonic())
        core.close(monotonic())

    try:
        async with hosts.open(notify, watcher):
            if not watcher.interrupted:
                await steer()
    except RunError as error:
        core.fail(str(error))
    except OSError as error:  # a full disk, or a limit that could not be foreseen
        core.fail(f"{error.strerror}: {error.filename}" if error.filename else str(error))
    ended_s = core.ended_s or monotonic()
    started_s = core.epoch_s or ended_s
    return conclude(core, recorder, started_s, ended_s - started_s)
