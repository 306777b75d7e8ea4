"""How often agents wake: their timers, and whether they take rounds in pairs."""

import networkx as nx
import numpy as np

from beliefwire.coordinator.plan.building import Plan
from beliefwire.protocol.messages import Timing
from beliefwire.protocol.times import seconds

# What one message costs a machine that runs them all. Timers stretch with it, so that a big network is not swamped
# by its own resends.
MESSAGE_COST_S = 30e-6
SHORTEST_RESEND_S = 0.003
SETTLING_TICKS = 30


def timing_for(plan: Plan, on_real_clock: bool, watched: bool) -> Timing:
    """All but the tick, which is each agent's own."""
    round_s = len(plan.network.speakers) * MESSAGE_COST_S * on_real_clock
    patience_s = seconds(plan.scenario.timing.patience)
    # Each timer costs a process several rounds' time, and a run without faults has little use for them.
    calm = not plan.scenario.faults
    report_s = 1.0 if calm and not (watched and plan.ticks_s.any()) else 0.4
    heartbeat_s = max(min(max(patience_s / (10 if calm else 20), 20 * round_s), 1.5), 3 * round_s)
    settles = plan.free and plan.rule.settles
    return Timing(
        free=plan.free,
        tick_s=0.0,
        patience_s=patience_s,
        heartbeat_s=heartbeat_s,
        resend_s=max(SHORTEST_RESEND_S, round_s),
        report_s=max(report_s, plan.network.size / (1000 if watched else 250)),
        settle_s=max(SETTLING_TICKS * float(plan.ticks_s.max()), 4 * heartbeat_s) if settles else 0.0,
        window_rounds=16 if plan.network.directed else 2,
    )


def sides_for(plan: Plan, shared_cores: int) -> list[int] | None:
    """0 or 1 for each agent, if nearly every link then joins the sides, as on a ring, a grid or a tree.

    The sides take pairs of rounds in turn, so each needs enough agents to keep the cores busy.
    """
    network = plan.network
    if not shared_cores or plan.scenario.faults or plan.ticks_s.any() or network.directed:
        return None
    depths = nx.single_source_shortest_path_length(nx.from_dict_of_lists(dict(enumerate(network.neighbours))), 0)
    side = np.array([depths.get(agent, 0) % 2 for agent in range(network.size)])
    fits = np.bincount(side, minlength=2).min() >= 2 * shared_cores
    return side.tolist() if fits and (side[network.speakers] != side[network.listeners]).mean() >= 0.9 else None
