"""One OS process for each agent: the loop that joins the coordinator's core to its hosts."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic

from beliefwire.agent.host.live_readings import LiveReadings
from beliefwire.coordinator.control import inputs
from beliefwire.coordinator.control.coordinator import Coordinator, Stage
from beliefwire.coordinator.control.launcher import Setup
from beliefwire.coordinator.engines.capacity import Needs, host_needs
from beliefwire.coordinator.engines.engine import Engine
from beliefwire.coordinator.engines.hosts import Hosts, ThisMachine
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.judging.phrases import agents_named
from beliefwire.coordinator.judging.summary import running_summary, write_summary
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.directory import Directory
from beliefwire.coordinator.recording.outcome import Outcome, outcome_of
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.coordinator.sources.live import LiveSupplier
from beliefwire.protocol import events
from beliefwire.protocol.errors import RunError
from beliefwire.protocol.faults import FOREVER

SOCKET_BYTES = 100_000
REPLAYED_AT_ONCE = 1000
SUMMARY_S = 1.0


class Processes(Engine):
    starts_processes = True

    def __init__(self, recorder: Recorder, watcher: Watcher, hosts: Hosts | None = None) -> None:
        super().__init__(recorder, watcher)
        self._hosts = hosts = hosts or ThisMachine(recorder)
        cores, publishes = 0 if hosts.is_remote else os.cpu_count() or 0, bool(watcher.estimates)
        setup = Setup(hosts.run, True, watcher.steers, hosts.is_remote, cores, hosts.keys, publishes, self.plan.is_live)
        self._core = Coordinator(self.plan, setup, hosts.locate)
        self._news = asyncio.Event()
        self._errors: list[Exception] = []
        self._ended_s = self._summary_s = 0.0
        self._readings: LiveReadings | None = None
        self._reading: asyncio.Task[None] | None = None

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
        ended_s = self._core.ended_s or self._ended_s or self._hosts.clock()
        started_s = self._core.epoch_s or ended_s
        self.recorder.follow(self._core.plan)
        return outcome_of(self._core, started_s + monotonic() - self._hosts.clock(), ended_s - started_s)

    async def coordinate(self) -> None:
        supplier, folder = self.plan.supplier, self.recorder.store.path
        if isinstance(supplier, LiveSupplier):
            if folder is None:
                raise RunError("live readings need a run directory for their log")
            self._readings = supplier.open(folder, self.watcher.tell)
        self._replay()
        async with self._hosts.open(self._notify, self.watcher):
            try:
                if not self.watcher.interrupted:
                    await self._loop()
            finally:
                self._ended_s = self._hosts.clock()
                if self._reading:
                    self._reading.cancel()

    def _replay(self) -> None:
        """Bring the core and the record to where an earlier coordinator left them."""
        self._core.is_serving = False
        if self._readings:
            self._readings.complete_round = FOREVER
        for count, (news, clock_s) in enumerate(self._hosts.replay()):
            self._core.take(news, clock_s)
            self._dispatch()
            if count % REPLAYED_AT_ONCE == 0:
                self.recorder.collect(self._core)
        self.recorder.collect(self._core)
        self.recorder.measure()
        self._core.is_serving = True
        if self._readings:
            self._readings.complete_round = 0

    async def _loop(self) -> None:
        core, watcher, clock, look_s = self._core, self.watcher, self._hosts.clock, 0.0
        if not core.has_begun:
            self._take(inputs.Begin())
        core.serve_needs()
        self._dispatch()
        self.recorder.prepare()
        while core.stage is not Stage.OVER and not watcher.interrupted:
            if self._errors:
                raise self._errors[0]
            if self._readings and core.epoch_s and not self._reading:
                self._start_reading(self._readings)
            if clock() >= look_s:
                look_s = clock() + LOOK_S
                self._look()
            if clock() >= core.deadline_s:
                self._take(inputs.Timer())
            self._dispatch()
            self._news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), min(look_s, core.deadline_s) - clock())

    def _look(self) -> None:
        core, watcher = self._core, self.watcher
        if watcher.is_stopping and not core.ending.is_stopping:
            watcher.interrupted |= not core.epoch_s
            watcher.tell("Finishing. Another signal stops the run at once.")
            self._take(inputs.Stop())
        self._hosts.tend(core)
        for line in losses_and_returns(core.agents.events):
            watcher.tell(line)
        self.recorder.collect(core)
        watcher.look(core, self.recorder)
        if self.plan.is_open and isinstance(store := self.recorder.store, Directory) and monotonic() > self._summary_s:
            self._summary_s = monotonic() + SUMMARY_S
            write_summary(store, running_summary(core, self.recorder))

    def _start_reading(self, readings: LiveReadings) -> None:
        core, plan = self._core, self.plan
        told = inputs.InputNews(plan.network.names, None, 0)

        def on_round() -> None:
            nonlocal told
            if core.ending.is_stopping or core.ending.is_decided or readings.complete_round >= plan.rounds:
                readings.close(is_final=core.ending.is_decided)
            if (news := inputs.InputNews(told.agents, readings.last_round, readings.bad_lines)) != told:
                self._take(told := news)
            core.serve_needs()
            self._dispatch()

        source, tick_s = plan.supplier.options.file, float(plan.ticks_s[0])
        running = readings.run(source, plan.is_endless, tick_s, lambda: self._hosts.clock() - core.epoch_s, on_round)
        self._reading = asyncio.create_task(running)
        self._reading.add_done_callback(lambda task: task.cancelled() or self._errors.append(task.exception()))  # type: ignore[arg-type, func-returns-value]

    def _dispatch(self) -> None:
        for command in self._core.take_commands():
            self._hosts.send(command)

    def _take(self, news: inputs.Input) -> None:
        self._hosts.note(news, clock_s := self._hosts.clock())
        self._core.take(news, clock_s)
        self._dispatch()

    def _notify(self, news: inputs.Input) -> None:
        if self._ended_s:  # The host is stopping the agents, so their exits are no news.
            return
        before = self._core.stage, self._core.deadline_s
        try:
            self._take(news)
        except Exception as error:  # asyncio would only log it, and the run would hang.
            self._errors.append(error)
        if self._errors or self._core.stage is not before[0] or self._core.deadline_s < before[1]:
            self._news.set()


def losses_and_returns(logged: list[events.Event]) -> list[str]:
    """Of the agents whose deaths nobody planned."""
    lines: dict[str, list[str]] = {}
    for event in logged:
        if isinstance(event, events.Lost):
            lines.setdefault(f"Lost {{}}: {event.cause}.", []).append(event.agent)
        elif isinstance(event, events.Found) or (isinstance(event, events.OutageEnded) and event.fault is None):
            lines.setdefault("Back: {}.", []).append(event.agent)
    return [line.format(agents_named(names)) for line, names in lines.items()]


ENGINE = Processes
