"""The agents' and the coordinator's own cores on a virtual clock, in one process. A run repeats exactly."""

from collections import deque
from heapq import heappop, heappush
from itertools import count
from math import inf
from time import monotonic
from typing import Any

from beliefwire.agent import plugins
from beliefwire.agent.core import AgentCore, create_core
from beliefwire.agent.process import checkpoints as checkpoint
from beliefwire.coordinator.control.coordinator import Coordinator
from beliefwire.coordinator.control.specs import AgentSpecs
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.recording.outcome import Outcome, collect, conclude
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.protocol import messages as m

LATENCY_S = 0.001  # of every link. Commands and reports take no time.
STEPS_PER_LOOK = 2000


def run_simulated(recorder: Recorder, watcher: Watcher) -> Outcome:
    recorder.prepare()
    simulation = Simulation(AgentSpecs(recorder.plan, run=0, on_real_clock=False))
    core = simulation.coordinator
    started_s = looked_s = monotonic()
    while core.stage != "over" and not watcher.interrupted:
        simulation.advance(STEPS_PER_LOOK)
        if monotonic() > looked_s + LOOK_S:
            looked_s = monotonic()
            collect(core, recorder)
            watcher.look(core, recorder)
    outcome = conclude(core, recorder, started_s, monotonic() - started_s)
    outcome.timing["simulated_s"], outcome.cause = core.now_s, simulation.error
    return outcome


class Simulation:
    """Plays the hosts and the network."""

    def __init__(self, specs: AgentSpecs) -> None:
        self.coordinator = Coordinator(specs, locate=lambda *_: "")
        self.now_s = 0.0
        self.error: Exception | None = None
        self.awake: dict[str, AgentCore] = {}
        self._frozen: dict[str, tuple[AgentCore, list[Any]]] = {}  # with what has arrived meanwhile
        self._checkpoints: dict[str, bytes] = {}
        self._in_flight: deque[tuple[float, tuple[str, ...], m.Frame]] = deque()  # in order, as latency is constant
        self._timers: list[tuple[float, int, AgentCore]] = []
        self._armed: dict[AgentCore, float] = {}
        self._order = count()
        self._notices: deque[m.Notice] = deque()
        self._running: AgentCore | None = None  # to blame if something raises
        self.coordinator.launch(0.0)
        self._mediate()

    def advance(self, steps: int) -> None:
        coordinator, in_flight, timers, awake, armed = (
            self.coordinator,
            self._in_flight,
            self._timers,
            self.awake,
            self._armed,
        )
        coordinator_s = coordinator.deadline
        try:
            for _ in range(steps):
                timer_s = timers[0][0] if timers else inf
                if in_flight and in_flight[0][0] <= timer_s and in_flight[0][0] <= coordinator_s:
                    self.now_s, names, frame = in_flight.popleft()
                    for name in names:
                        if (agent := awake.get(name)) is not None:
                            self._running = agent
                            agent.receive(frame, self.now_s)
                            if agent.outbox or agent.notices or agent.deadline < armed[agent]:
                                self._act(agent)
                        elif name in self._frozen:
                            self._frozen[name][1].append(frame)
                    if not self._notices:
                        continue
                elif timer_s <= coordinator_s:
                    self._fire(heappop(timers)[2], timer_s)
                    if not self._notices:
                        continue
                else:
                    self._running, self.now_s = None, max(self.now_s, coordinator_s)
                    coordinator.on_timer(self.now_s)
                self._mediate()
                if coordinator.stage == "over":
                    return
                coordinator_s = coordinator.deadline
        except Exception as error:
            self._blame(error)

    def _blame(self, error: Exception) -> None:
        if self._running is None:
            raise error
        self.error = error
        self.coordinator.notice(self._running.blame(error), self.now_s)

    def _fire(self, agent: AgentCore, timer_s: float) -> None:
        if self._armed.get(agent) == timer_s:
            self._armed[agent], self._running, self.now_s = inf, agent, max(self.now_s, timer_s)
            if agent.deadline <= self.now_s:
                agent.on_timer(self.now_s)
            self._act(agent)

    def _act(self, agent: AgentCore) -> None:
        for names, frame in agent.outbox:
            self._in_flight.append((self.now_s + LATENCY_S, names, frame))
        agent.outbox.clear()
        if agent.notices:
            self._notices.extend(agent.notices)
            agent.notices.clear()
        if agent.deadline < self._armed[agent]:
            self._armed[agent] = agent.deadline
            heappush(self._timers, (agent.deadline, next(self._order), agent))

    def _mediate(self) -> None:
        """Carry notices up and commands down until both sides are quiet."""
        coordinator = self.coordinator
        while (self._notices or coordinator.commands) and coordinator.stage != "over":
            commands, coordinator.commands = coordinator.commands, []
            for command in commands:
                try:
                    self._obey(command)
                except Exception as error:
                    self._blame(error)
            self._running = None
            if self._notices:
                coordinator.notice(self._notices.popleft(), self.now_s)

    def _obey(self, command: m.Command) -> None:
        name = command.agent
        if isinstance(command, m.Spawn):
            self._spawn(command)
        elif isinstance(command, m.Signal):
            self._signal(name, command.name)
        elif name in self._frozen:
            self._frozen[name][1].append(command)
        elif agent := self.awake.get(name):
            self._running = agent
            if isinstance(command, m.Finish) and agent.phase == "stopped":
                self._land()
            agent.command(command, self.now_s)
            if isinstance(command, m.Connect):
                agent.notices.append(m.Linked(name, agent.spec.incarnation))
            self._act(agent)

    def _land(self) -> None:
        """Deliver what is still on its way, so that every message is accounted for."""
        while self._in_flight:
            arrival_s, names, frame = self._in_flight.popleft()
            for name in names:
                if name in self.awake:
                    self.awake[name].receive(frame, arrival_s)

    def _spawn(self, spec: m.Spawn) -> None:
        saved = self._checkpoints.get(spec.agent) if spec.restart else None
        try:
            agent = create_core(spec, checkpoint.load(saved) if saved else None)
        except Exception as error:
            self.error = error
            self._notices.append(
                m.Failed(spec.agent, spec.incarnation, f"before its first round: {plugins.explain(error)}")
            )
            return
        self.awake[spec.agent], self._armed[agent] = agent, inf
        self._notices.append(m.Listening(spec.agent, spec.incarnation, 0, "", 0))
        agent.prefetch()
        self._act(agent)

    def _signal(self, name: str, signal: str) -> None:
        agent, held = self._frozen.pop(name) if name in self._frozen else (self.awake.pop(name), [])
        self._running = agent
        del self._armed[agent]
        if signal == "SIGKILL":
            if agent.spec.checkpoints != "never":  # events are atomic here, so this is what it last saved
                self._checkpoints[name] = checkpoint.dump(agent.checkpoint())
            self._notices.append(m.Exited(name, agent.spec.incarnation, -9))
        elif signal == "SIGSTOP":
            self._frozen[name], self._armed[agent] = (agent, held), -inf
        else:
            self.awake[name], self._armed[agent] = agent, inf
            for item in held:
                agent.receive(item, self.now_s) if isinstance(item, m.Frame) else self._obey(item)
            if agent.deadline <= self.now_s:
                agent.on_timer(self.now_s, was_paused=True)
            self._act(agent)
