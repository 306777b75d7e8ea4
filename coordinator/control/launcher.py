"""Launches an agent with all that it is told, apart from its observations and its neighbours' addresses."""

from collections import defaultdict
from itertools import count
from math import inf
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from beliefwire.agent.core.pairs import rank_agents
from beliefwire.agent.options import encode_option
from beliefwire.coordinator.control.agents import GONE, AgentRecord, AgentTable, State, Trigger
from beliefwire.coordinator.plan.model.resolving import model_for_agents
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.plan.traces import process_limit_bytes
from beliefwire.protocol import messages as m
from beliefwire.protocol.faults import FOREVER, AgentFault, Moment, Restart

# What one message costs a machine that runs all agents. Timers stretch with it, so that a large network is not swamped
# by its own resends.
MESSAGE_COST_S = 30e-6
ROUND_MESSAGES = 2.5  # A round costs an agent about as much as this many messages, beside those that it trades.
SHORTEST_RESEND_S = 0.003
CATCH_UP = 20  # A live agent that is behind does up to this many rounds in a tick.
FRESH_TICKS = 3  # of its sender, for which a belief is used where no ledger makes up for its age


class Setup(NamedTuple):
    """What the engine adds to the plan."""

    run: int = 0  # Messages of another run are dropped.
    on_real_clock: bool = False
    is_steered: bool = False  # A person watches, so reports come often, and any agent may be killed.
    may_lose_hosts: bool = False
    shared_cores: int = 0  # if all agents run on one machine
    keys: list[tuple[bytes, bytes]] | None = None  # each agent's public and secret, if any link is over TCP
    publishes: bool = False  # whether agents tell their host each new belief
    is_live: bool = False  # Readings then come once a tick, which paces the agents.


def timing_for(plan: Plan, setup: Setup) -> m.Timing:
    """All but the tick, which is each agent's own."""
    round_s = len(plan.network.speakers) * MESSAGE_COST_S * setup.on_real_clock
    heartbeat_s = max(min(max(plan.patience_s / 10, 20 * round_s), 1.5), 3 * round_s)
    report_s = (
        0.4 if plan.outages or (plan.free and plan.rule.settles) or (setup.is_steered and plan.ticks_s.any()) else 1.0
    )
    return m.Timing(
        free=plan.free,
        tick_s=0.0,
        patience_s=plan.patience_s,
        heartbeat_s=heartbeat_s,
        resend_s=max(SHORTEST_RESEND_S, round_s),
        report_s=max(report_s, plan.network.size / (1000 if setup.is_steered else 250)),
    )


class Launcher:
    def __init__(self, plan: Plan, setup: Setup, agents: AgentTable) -> None:
        self._setup, self._agents, self._incarnations = setup, agents, 0
        self.timing, self._origins = timing_for(plan, setup), count(plan.network.size)
        self._traced = plan.traced  # Steering changes the plan, but must not change the size of a message.
        self._trace_limit_bytes = process_limit_bytes(plan)
        self._contacts: defaultdict[int, list[int]] = defaultdict(list)
        for round_, arc in zip(*(part.tolist() for part in plan.network.contacts or ()), strict=True):
            self._contacts[arc].append(round_)
        may_pair = setup.shared_cores and not (plan.ticks_s.any() or plan.network.directed or plan.has_changing_links)
        has_faults = bool(plan.faults) or setup.is_steered
        ranks = rank_agents(plan.network.adjacency, setup.shared_cores, has_faults) if may_pair else None
        self._ranks = ranks or [0] * plan.network.size
        work = ROUND_MESSAGES + np.bincount(plan.network.listeners, minlength=plan.network.size)
        self._seats = (work.cumsum() - work / 2) / work.sum()
        self.follow(plan)

    def follow(self, plan: Plan) -> None:
        self._plan = plan
        self._parts: defaultdict[int, list[AgentFault]] = defaultdict(list)
        self._report_rounds: defaultdict[int, set[int]] = defaultdict(set)
        for fault in plan.faults:
            for agent, part in fault.parts.items():
                self._parts[agent].append(part)
        for outage in plan.outages:  # Its neighbours say when they reach the rounds at which it begins and ends.
            for other in plan.network.neighbours[outage.agent] if outage.window.at_round else ():
                self._report_rounds[other] |= {outage.window.at_round, outage.window.end(Moment(0.0, 0)).round}

    def launch(self, agent: AgentRecord, restart: Restart | None = None, at_start: bool = False) -> None:
        if not at_start:
            self._incarnations += 1  # Each is higher than any before it in the run, which link epochs rely on.
            agent.incarnation, agent.restarts = self._incarnations, agent.restarts + bool(restart)
        agent.origin = next(self._origins) if restart == "empty" else agent.origin
        arrives_by_surprise = not (at_start or restart or self._is_expected(agent))
        self._agents.move(agent, Trigger.LAUNCH)
        agent.phase, agent.listening = m.Phase.STARTING, None
        secret_key = self._setup.keys[agent.index][1] if self._setup.keys else b""
        seat = float(self._seats[agent.index]) if self._setup.shared_cores else None
        spec = self._spec(agent, restart, arrives_by_surprise)
        self._agents.commands.append(m.Launch(agent.name, spec, secret_key, seat))

    def _is_expected(self, agent: AgentRecord) -> bool:
        """Whether an agent that has not been launched comes at the start, or in a round that its neighbours know."""
        return agent.outage is None or (agent.outage.window.is_in_rounds and not self._plan.free)

    def _spec(self, agent: AgentRecord, restart: Restart | None, arrives_by_surprise: bool) -> m.Spawn:
        plan, network, setup, index = self._plan, self._plan.network, self._setup, agent.index
        prior, tick_s = plan.prior[index % len(plan.prior)], float(plan.ticks_s[index % len(plan.ticks_s)])
        will_restart = any(o.window.ends and not o.keeps_process for o in (*agent.due_by_time, *agent.due_by_round))
        may_restart = setup.is_steered or setup.may_lose_hosts
        checkpoints: Any = "with reports" if may_restart else "never"
        lower = [other for other in network.neighbours[index] if self._ranks[other] < self._ranks[index]]
        higher = [other for other in network.neighbours[index] if self._ranks[other] > self._ranks[index]]
        return m.Spawn(
            agent=agent.name,
            incarnation=agent.incarnation,
            run=setup.run,
            seed=plan.seed.number("faults"),
            rounds=plan.rounds,
            first_round=agent.first_round,
            model=model_for_agents(plan.model, index),
            prior=prior.tobytes() if np.any(prior) else b"",
            rule=plan.rule_name,
            rule_options=encode_option(plan.options_of([index])),
            stream_keys=tuple(plan.stream_keys[index].tolist()),
            network_size=network.size if plan.rule.needs_size else None,
            origin=(agent.origin or index) if plan.rule.needs_origins else index * bool(self._traced),
            traced=self._traced,
            origins=plan.origins * plan.rule.needs_origins,
            stake=0.0 if plan.stakes is None else float(plan.stakes[index]),
            message_bytes=plan.message_bytes,
            weights=network.scheme,
            own_weight=float(network.own_given[index]),
            link_uptime=plan.uptime,
            neighbours=[self._neighbour(index, other, arrives_by_surprise) for other in network.neighbours[index]],
            lower_partners=len(lower),
            partners=[network.names[other] for other in lower + higher],
            timing=self.timing._replace(tick_s=tick_s / (CATCH_UP if setup.is_live else 1)),
            schedule=plan.recording.schedule,
            faults=[
                replace(p, began=agent.began.get(p.number)) for p in self._parts[index] if p.number not in agent.ended
            ],
            outage_rounds=[outage.window.at_round for outage in agent.due_by_round],
            report_rounds=sorted(self._report_rounds[index] - {FOREVER}),
            checkpoints="always" if restart or will_restart or (may_restart and tick_s) else checkpoints,
            restart=restart,
            trace_limit_bytes=self._trace_limit_bytes,
            publishes=setup.publishes,
            codec=plan.codec_name,
            codec_options=dict(plan.codec_options),
        )

    def _neighbour(self, agent: int, other: int, arrives_by_surprise: bool) -> m.NeighbourSpec:
        plan, network, record = self._plan, self._plan.network, self._agents.all[other]
        inward, outward = (None if arc is None else self._arc(arc) for arc in network.neighbours[agent][other])
        heard = network.neighbours[agent][other][0]
        averages_stale_beliefs = plan.free and plan.rule.accumulates and plan.stakes is None
        is_late = record.state is State.ABSENT and not self._is_expected(record)
        return m.NeighbourSpec(
            name=record.name,
            inward=inward,
            outward=outward,
            weight=0.0 if heard is None else float(network.given[heard]),
            pace=self._pace(agent, other) if averages_stale_beliefs else 1.0,
            fresh_s=FRESH_TICKS * float(plan.ticks_s[other % len(plan.ticks_s)]) if averages_stale_beliefs else inf,
            public_key=self._setup.keys[other][0] if self._setup.keys else b"",
            is_absent=arrives_by_surprise or is_late or record.state in GONE,
        )

    def _arc(self, arc: int) -> m.Arc:
        plan = self._plan
        contacts = None if plan.network.contacts is None else self._contacts[arc]
        return m.Arc(int(plan.link_keys[arc]) if plan.uptime < 1 else 0, plan.cuts.get(arc, []), contacts)

    def _pace(self, agent: int, speaker: int) -> float:
        """A fast agent takes a smaller step in each tick, so that evidence crosses a link at one rate both ways.

        Otherwise it would drain away from fast agents, and each agent's would count in proportion to its tick.
        """
        plan, ticks_s = self._plan, self._plan.ticks_s
        if len(ticks_s) == 1:
            return 1.0
        return float(
            ticks_s[agent] / (max(ticks_s[agent], ticks_s[speaker]) if plan.network.reversible else ticks_s.max())
        )
