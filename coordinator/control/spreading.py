"""When a free run is over, under a rule whose messages stop changing once all evidence has spread."""

from beliefwire.coordinator.control.agents import AgentRecord, AgentTable, State
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.protocol.faults import LinkFault

HOPEFUL_TICKS = 30  # A link that comes and goes by chance is on at least once in this many, over its uptime.


def is_still_spreading(plan: Plan, agents: AgentTable, changed_s: float, silence_s: float) -> bool:
    """Whether some listener has yet to take in its speaker's last change, and there is still hope that it will.

    A message changes only when its agent hears something new. So once every agent's report shows that it has taken in
    the last change that its speakers report, none can change again.
    """
    network, everyone = plan.network, agents.all
    for listener in (agent for agent in everyone if agent.state is State.RUNNING and agent.report):
        for index, (arc, _) in network.neighbours[listener.index].items():
            speaker = everyone[index]
            if arc is None or not (listener.report and speaker.report) or speaker.state is not State.RUNNING:
                continue
            if listener.report.heard_rounds.get(speaker.name, 0) < speaker.report.changed_round:
                faults = _open_faults(plan, speaker, listener.name)
                if any(fault.cuts(listener.name) and not fault.window.ends for fault in faults):
                    continue
                waits_s = silence_s + HOPEFUL_TICKS * plan.ticks_s.max() / plan.uptime
                waits_s += 2 * sum(fault.holds_up_s(listener.name, plan.message_bytes) for fault in faults)
                if any(fault.window.ends for fault in faults) or agents.now_s < changed_s + waits_s:
                    return True
    # A tree that ran through a dead agent is grown anew only after its neighbours have given up on that agent.
    has_dead = plan.rule.per_neighbour and any(agent.state is not State.RUNNING for agent in everyone)
    return has_dead and agents.now_s < changed_s + 2 * plan.patience_s + 1


def _open_faults(plan: Plan, speaker: AgentRecord, listener: str) -> list[LinkFault]:
    parts = (plan.faults[number].parts.get(speaker.index) for number in speaker.began.keys() - speaker.ended)
    return [part for part in parts if isinstance(part, LinkFault) and listener in part.links]
