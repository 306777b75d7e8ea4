"""The agents' and the coordinator's own cores on a virtual clock, in one process. A run repeats exactly."""

from collections import deque
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import count
from math import inf
from pathlib import Path
from time import monotonic

from beliefwire.agent import plugins
from beliefwire.agent.core.agent import Agent, Input, Timeout
from beliefwire.agent.process import checkpoints, trace
from beliefwire.agent.process.traced_agent import make_agent
from beliefwire.coordinator.control.coordinator import Coordinator, Stage
from beliefwire.coordinator.control.launcher import Setup
from beliefwire.coordinator.engines.capacity import Needs
from beliefwire.coordinator.engines.engine import Engine
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.outcome import Outcome, outcome_of
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import queue_messages
from beliefwire.protocol.errors import RunError

LATENCY_S = 0.001  # of every link. Commands and reports take no time.
STEPS_PER_LOOK = 2000


class Simulated(Engine):
    def __init__(self, recorder: Recorder, watcher: Watcher) -> None:
        super().__init__(recorder, watcher)
        traces = recorder.store.path and recorder.store.path / trace.FOLDER
        self._simulation, self._started_s = Simulation(self.plan, Setup(), traces), monotonic()

    @staticmethod
    def needs(plan: Plan) -> Needs:
        agents, arcs = plan.network.size, len(plan.network.speakers)
        memory_bytes = 60_000 * agents + 1000 * arcs + plan.message_bytes * (20 * agents + 3 * arcs)
        descriptors = (2 * agents + 64) * bool(plan.trace_limit_bytes)  # A mapped trace holds one.
        return Needs(memory_bytes, descriptors)

    def run(self) -> None:
        self.recorder.prepare()
        core, self._started_s = self._simulation.coordinator, monotonic()
        looked_s = self._started_s
        self._simulation.launch()
        while core.stage is not Stage.OVER and not self.watcher.interrupted:
            self._simulation.advance(STEPS_PER_LOOK)
            if monotonic() > looked_s + LOOK_S:
                looked_s = monotonic()
                self.recorder.collect(core)
                self.watcher.look(core, self.recorder)

    def outcome(self) -> Outcome:
        outcome = outcome_of(self._simulation.coordinator, self._started_s, monotonic() - self._started_s)
        outcome.timing["simulated_s"] = self._simulation.coordinator.ended_s or self._simulation.now_s
        return outcome


ENGINE = Simulated


class Simulation:
    """Plays the hosts and the network."""

    def __init__(self, plan: Plan, setup: Setup, traces: Path | None = None) -> None:
        self._traces = traces
        self.coordinator = Coordinator(plan, setup, locate=lambda *_: "")
        self.now_s = 0.0
        self.awake: dict[str, Agent] = {}
        self._paused: dict[str, tuple[Agent, list[Input]]] = {}  # with what has arrived meanwhile
        self._checkpoints: dict[str, bytes] = {}
        self._in_flight: deque[tuple[float, Sequence[str], Input]] = deque()  # in order, as latency is constant
        self._timers: list[tuple[float, int, Agent]] = []
        self._armed_s: dict[Agent, float] = {}  # each awake agent's entry among the timers that counts
        self._order = count()
        self._notices: deque[m.Notice] = deque()

    def launch(self) -> None:
        self.coordinator.launch(0.0)
        self._mediate()

    def advance(self, steps: int) -> None:
        coordinator, in_flight, timers = self.coordinator, self._in_flight, self._timers
        coordinator_s = coordinator.deadline_s
        for _ in range(steps):
            timer_s = timers[0][0] if timers else inf
            if in_flight and in_flight[0][0] <= timer_s and in_flight[0][0] <= coordinator_s:
                self.now_s, names, message = in_flight.popleft()
                for name in names:
                    self._deliver(name, message)
            elif timer_s <= coordinator_s:
                self._fire(heappop(timers)[2], timer_s)
            else:
                self.now_s = max(self.now_s, coordinator_s)
                coordinator.on_timer(self.now_s)
                coordinator_s = -inf
            if self._notices or coordinator_s < 0:
                self._mediate()
                if coordinator.stage is Stage.OVER:
                    return
                coordinator_s = coordinator.deadline_s

    def _deliver(self, name: str, message: Input) -> None:
        if (agent := self.awake.get(name)) is None:
            if name in self._paused:
                paused, arrived = self._paused[name]
                room = len(paused.spec.neighbours) * queue_messages(paused.spec.message_bytes)
                arrived += [message] * (len(arrived) < room or not isinstance(message, m.Frame | m.Status))
            return
        try:
            if effects := agent.step(message, self.now_s):
                if effects.checkpoint:
                    self._checkpoints[name] = checkpoints.dump(effects.checkpoint)
                for names, sent in effects.sends:
                    self._in_flight.append((self.now_s + LATENCY_S, names, sent))
                self._notices += effects.notices
        except Exception as error:
            raise RunError(f"agent {name!r} failed {agent.blame(error).reason}") from error
        if agent.deadline_s < self._armed_s[agent]:
            self._arm(agent)

    def _arm(self, agent: Agent) -> None:
        self._armed_s[agent] = agent.deadline_s
        heappush(self._timers, (agent.deadline_s, next(self._order), agent))

    def _fire(self, agent: Agent, timer_s: float) -> None:
        if self._armed_s.get(agent) != timer_s:
            return
        self._armed_s[agent], self.now_s = inf, max(self.now_s, timer_s)
        if agent.deadline_s <= self.now_s:
            self._deliver(agent.spec.agent, Timeout())
        else:
            self._arm(agent)

    def _mediate(self) -> None:
        """Carry notices up and commands down until both sides are quiet."""
        coordinator = self.coordinator
        while (commands := coordinator.take_commands()) or (self._notices and coordinator.stage is not Stage.OVER):
            while coordinator.stage is Stage.CLOSING and self._in_flight:  # The final counts include these.
                self.now_s, names, message = self._in_flight.popleft()
                for name in names:
                    self._deliver(name, message)
            for command in commands:
                self._obey(command)
            if self._notices:
                coordinator.notice(self._notices.popleft(), self.now_s)

    def _obey(self, command: m.Command) -> None:
        if isinstance(command, m.Launch):
            self._launch(command.spec)
        elif isinstance(command, m.Signal):
            self._signal(command.agent, command.name)
        else:
            self._deliver(command.agent, command)
            if isinstance(command, m.Connect) and self.coordinator.stage is Stage.LINKING:
                self._notices.append(m.Linked(command.agent, 0))

    def _launch(self, spec: m.Spawn) -> None:
        saved = self._checkpoints.get(spec.agent) if spec.restart else None
        try:
            agent = self.awake[spec.agent] = make_agent(spec, checkpoints.load(saved) if saved else None, self._traces)
        except Exception as error:
            raise RunError(f"agent {spec.agent!r} failed before its first round: {plugins.explain(error)}") from error
        self._armed_s[agent] = inf
        self._notices.append(m.Listening(spec.agent, spec.incarnation, 0, "", 0))
        self._deliver(spec.agent, Timeout())

    def _signal(self, name: str, signal: str) -> None:
        agent, arrived = self._paused.pop(name) if name in self._paused else (self.awake.pop(name), [])
        self._armed_s.pop(agent, None)
        if signal == "SIGSTOP":
            self._paused[name] = agent, arrived
        elif signal == "SIGCONT":
            self.awake[name], self._armed_s[agent] = agent, inf
            for message in (*arrived, Timeout(was_paused=True)):
                self._deliver(name, message)
        else:
            self._notices.append(m.Exited(name, agent.spec.incarnation, -9))
