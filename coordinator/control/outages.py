"""Planned crashes, pauses and late joins: when each begins, and when the agent comes back.

An outage that is set for a round begins once the agent reports that it waits there. One that falls due while the agent
is away begins when it is back.
"""

from collections import deque
from math import inf

from msgspec.structs import replace

from beliefwire.coordinator.control.agents import DUE_BACK, GONE, AgentRecord, AgentTable, State, Trigger
from beliefwire.coordinator.control.launcher import Launcher
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.protocol import messages as m
from beliefwire.protocol.events import OutageBegan, OutageEnded
from beliefwire.protocol.faults import FOREVER, Join, Outage

HOLD_S = 0.2  # the longest wait for an answer to `Hold`


class Outages:
    def __init__(self, plan: Plan, agents: AgentTable, launcher: Launcher) -> None:
        self._plan, self._agents, self._launcher = plan, agents, launcher
        self._involved: dict[AgentRecord, None] = {}  # It keeps its order, so that a simulated run repeats.
        self._waiting: dict[AgentRecord, None] = {}  # for their neighbours to reach the outage's round
        self._signal_s: dict[AgentRecord, float] = {}  # when each is signalled, if it has not answered `Hold`
        self.deadline_s, self._deadline_round = inf, FOREVER
        for outage in sorted(plan.outages, key=lambda outage: outage.window[:2]):
            self.add(outage)

    def add(self, outage: Outage) -> None:
        agent = self._agents.all[outage.agent]
        self._involved[agent] = None
        if isinstance(outage, Join):
            agent.outage, agent.back, agent.first_round = outage, outage.window.start, outage.window.at_round or 1
        elif outage.window.at_round:
            agent.due_by_round.append(outage)
        elif agent.due_by_time and agent.due_by_time[-1].window.at_s > outage.window.at_s:
            agent.due_by_time = deque(sorted([*agent.due_by_time, outage], key=lambda due: due.window.at_s))
        else:
            agent.due_by_time.append(outage)

    def anyone_to_return(self) -> bool:
        return any(agent.state in DUE_BACK for agent in self._involved)

    def review(self, agent: AgentRecord, has_reported: bool) -> None:
        """After news of one agent."""
        if has_reported and agent in self._signal_s and agent.phase is not m.Phase.RUNNING:
            self._signal_s[agent] = 0.0
        for each in [agent] * (agent in self._involved) + list(self._waiting):
            self._review(each)
        if self._deadline_round < FOREVER and self._has_come(self._deadline_round):
            self.review_all()

    def review_all(self) -> None:
        self.deadline_s, self._deadline_round = inf, FOREVER
        for agent in self._involved:
            self._review(agent)

    def take_exit(self, agent: AgentRecord) -> None:
        """The signal has done its work."""
        self._agents.move(agent, Trigger.EXIT)
        self._log_beginning(agent)

    def end(self, agent: AgentRecord) -> None:
        agents, outage = self._agents, agent.outage
        if outage and outage.keeps_process and agent.listening:
            agents.move(agent, Trigger.RESUME)
            agents.commands.append(m.Signal(agent.name, "SIGCONT"))
            self.log_end(agent)
        elif agent.state is State.ABSENT:
            agent.first_round = (outage and outage.window.at_round) or agents.now.round
            self._launcher.launch(agent)
        else:
            self._launcher.launch(agent, outage.restart if outage else "checkpoint")

    def log_end(self, agent: AgentRecord) -> None:
        outage, agent.outage = agent.outage, None
        name, fault = (outage.ends_as, outage.number) if outage else ("restart", None)
        is_planned = outage and outage.window.is_in_rounds and outage.window.ends and not self._plan.free
        round_ = agent.first_round if isinstance(outage, Join) else agent.back.round if is_planned else 0
        self._agents.log(OutageEnded(name, agent.pid, fault, round=round_), agent)

    def _has_come(self, round_: int) -> bool:
        """A round that nobody is left to reach has come as near as it ever will."""
        return self._agents.now.round >= round_ or not self._agents.anyone_at_work()

    def _review(self, agent: AgentRecord) -> None:
        now = self._agents.now
        self._waiting.pop(agent, None)
        if now.time_s + 1e-9 >= self._signal_s.get(agent, inf):
            del self._signal_s[agent]
            self._signal(agent)
        if agent.state in DUE_BACK and (
            now.has_reached(agent.back) or (agent.back.round < FOREVER and self._has_come(agent.back.round))
        ):
            self.end(agent)
        if agent.state is State.RUNNING:
            if agent.due_by_time and now.has_reached(agent.due_by_time[0].window.start):
                self._begin(agent, agent.due_by_time.popleft())
            elif agent.phase is m.Phase.AWAITING_OUTAGE:
                self._serve(agent)
        self.deadline_s = min(self.deadline_s, self._signal_s.get(agent, inf))
        if agent.state is State.RUNNING and agent.due_by_time:
            self.deadline_s = min(self.deadline_s, agent.due_by_time[0].window.at_s)
        elif agent.state in DUE_BACK:
            self.deadline_s = min(self.deadline_s, agent.back.time_s)
            self._deadline_round = min(self._deadline_round, agent.back.round)

    def _serve(self, agent: AgentRecord) -> None:
        """Begin the outage that the agent waits for, or let it go on if it has had them all."""
        if not agent.due_by_round or agent.due_by_round[0].window.at_round > agent.rounds + 1:
            agent.phase = m.Phase.RUNNING
            self._agents.commands.append(m.Release(agent.name, agent.rounds + 1))
        elif self._is_still_needed(agent, agent.due_by_round[0]):
            self._waiting[agent] = None
        else:
            self._begin(agent, agent.due_by_round.popleft())

    def _is_still_needed(self, agent: AgentRecord, outage: Outage) -> bool:
        """Before an outage in rounds, a neighbour may lack an earlier frame, which only this agent can resend."""
        round_ = outage.window.at_round
        neighbours = (self._agents.all[other] for other in self._plan.network.neighbours[agent.index])
        return (outage.window.is_in_rounds and not self._plan.free) and any(
            other.rounds + 1 < round_
            and other.state not in (*GONE, State.ABSENT)
            and not (other.outage and round_ <= other.back.round < FOREVER)  # It is away until this round has come.
            for other in neighbours
        )

    def _begin(self, agent: AgentRecord, outage: Outage) -> None:
        agents = self._agents
        agent.outage, agent.back = replace(outage, began=agents.now), outage.window.end(agents.now)
        agents.move(agent, Trigger.LEAVE)
        if agent.phase is m.Phase.AWAITING_OUTAGE:
            self._signal(agent)
        else:  # Its latest rounds and counts are collected first, so that the record has all that it did.
            agents.commands.append(m.Hold(agent.name))
            self._signal_s[agent] = agents.now_s + HOLD_S

    def _signal(self, agent: AgentRecord) -> None:
        if agent.outage and agent.state is State.LEAVING:
            self._agents.commands.append(m.Signal(agent.name, agent.outage.signal))
            if agent.outage.keeps_process:
                self._agents.move(agent, Trigger.PAUSE)
                self._log_beginning(agent)

    def _log_beginning(self, agent: AgentRecord) -> None:
        outage = agent.outage
        assert outage
        round_ = outage.window.at_round or agent.rounds + 1
        # A duration in rounds counts from now, since the agent's answer to `Hold` has brought the round up to date.
        agent.back = agent.back._replace(round=outage.window.end(self._agents.now).round)
        self._agents.log(
            OutageBegan(outage.kind, outage.number, agent.pid, not outage.window.ends, round=round_), agent
        )
        if not outage.window.ends:
            self._agents.move(agent, Trigger.STAY_AWAY)
