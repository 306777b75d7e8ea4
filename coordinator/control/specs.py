"""What each agent is told. Nothing else reaches it but its observations, its faults and its neighbours' addresses."""

from dataclasses import dataclass, field

import numpy as np

from beliefwire.coordinator.control.timers import sides_for, timing_for
from beliefwire.coordinator.plan.building import Plan
from beliefwire.coordinator.plan.models import model_for_agents
from beliefwire.coordinator.plan.schedule import schedule_for
from beliefwire.protocol.messages import Neighbour, Spawn


@dataclass
class AgentSpecs:
    plan: Plan
    run: int
    on_real_clock: bool
    watched: bool = False  # live, so that reports should come often
    shared_cores: int = 0  # if all agents run on one machine
    keys: list[tuple[bytes, bytes]] = field(default_factory=list)  # public and secret, if any link is over TCP

    def __post_init__(self) -> None:
        plan = self.plan
        self.timing = timing_for(plan, self.on_real_clock, self.watched)
        self.schedule = schedule_for(plan)
        self._slowest_tick_s = float(plan.ticks_s.max())
        self._evens_out_ticks = plan.free and plan.rule.accumulates and len(plan.ticks_s) > 1
        self._needs_size = plan.rule.needs_size
        self._sides = sides_for(plan, self.shared_cores)

    def _pace(self, agent: int, speaker: int) -> float:
        """A fast agent takes a smaller step in each tick, so that evidence crosses a link at one rate both ways.

        Otherwise it would drain away from fast agents, and each agent's would count in proportion to its tick.
        """
        ticks_s, network = self.plan.ticks_s, self.plan.network
        if not self._evens_out_ticks:
            return 1.0
        slowest_s = max(ticks_s[agent], ticks_s[speaker]) if network.reversible else self._slowest_tick_s
        return float(ticks_s[agent] / slowest_s)

    def spawn(self, agent: int, join_rounds: dict[int, int], absent: set[int]) -> Spawn:
        """A first incarnation with no faults. The caller fills in the rest."""
        plan, network = self.plan, self.plan.network
        uptime = plan.scenario.graph.uptime
        neighbours = [
            Neighbour(
                name=network.names[other],
                speaks=heard is not None,
                listens=told is not None,
                weight=0.0 if heard is None else float(network.given[heard]),
                pace=self._pace(agent, other),
                link_key=0 if told is None or uptime == 1 else int(plan.link_keys[told]),
                public_key=self.keys[other][0] if self.keys else b"",
                first_round=join_rounds.get(other, 0),
                absent=other in absent,
            )
            for other, (heard, told) in network.neighbours[agent].items()
        ]
        sides = self._sides
        partners = [other for other in network.neighbours[agent] if sides[other] != sides[agent]] if sides else []
        prior = plan.prior[agent % len(plan.prior)]
        return Spawn(
            agent=network.names[agent],
            incarnation=0,
            run=self.run,
            seed=plan.seed.number("faults"),
            rounds=plan.rounds,
            first_round=1,
            model=model_for_agents(plan.model, agent),
            prior=prior.tobytes() if np.any(prior) else b"",
            rule=plan.rule_name,
            rule_options=plan.rule_options,
            network_size=network.size if self._needs_size else None,
            weights=network.scheme,
            own_weight=float(network.own_given[agent]),
            link_uptime=uptime,
            neighbours=neighbours,
            partners=[network.names[other] for other in partners],
            pair_parity=sides[agent] if sides else 0,
            timing=self.timing._replace(tick_s=float(plan.ticks_s[agent % len(plan.ticks_s)])),
            schedule=self.schedule,
            faults=[],
            halts=[],
            marks=[],
            checkpoints="never",
            restart="",
            secret_key=self.keys[agent][1] if self.keys else b"",
        )
