"""How large a run's traces will be, and how large they may be."""

from beliefwire.coordinator.plan.memory import MIB
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.protocol.errors import InputError

FRAME_RECORD_BYTES, ROUND_RECORD_BYTES, TIMER_RECORD_BYTES, START_BYTES = 50, 38, 36, 1500  # beside their numbers


def process_limit_bytes(plan: Plan) -> int:
    """Each process that the plan starts has an equal share of the limit. 0 means that none keeps a trace."""
    restarts = sum(outage.window.ends and not outage.keeps_process for outage in plan.outages)
    return plan.trace_limit_bytes and max(1, plan.trace_limit_bytes // (plan.network.size + restarts))


def describe_traces(plan: Plan) -> dict[str, int] | None:
    """For `inspect`. The estimate leaves out resends, and what is said while agents wait."""
    if not plan.trace_limit_bytes:
        return None
    return {
        "estimate_bytes": _estimate_bytes(plan, plan.network.in_degrees.mean()),
        "limit_bytes": plan.trace_limit_bytes,
    }


def check_traces(plan: Plan) -> list[str]:
    """Returns notes."""
    if not plan.trace_limit_bytes:
        return []
    if len(plan.replicates) > 1:
        raise InputError("record.trace: a trace is of one run. Set replicates = 1, and choose it with `replicate`.")
    busiest = _estimate_bytes(plan, plan.network.in_degrees.max()) / plan.network.size
    if (share := process_limit_bytes(plan) / busiest) >= 1:
        return []
    return [
        f"some traces will stop near round {share * plan.rounds:,.0f}; "
        f"record.trace_limit_mib = {plan.trace_limit_bytes / share / MIB + 1:.0f} would hold them all"
    ]


def _estimate_bytes(plan: Plan, speakers: float) -> int:
    """If every agent heard this many."""
    heard = speakers * (FRAME_RECORD_BYTES + plan.message_bytes)
    own = ROUND_RECORD_BYTES + 8 * (plan.belief.size + plan.traced + plan.belief.likelihood.width)
    return int(
        plan.network.size * (START_BYTES + plan.rounds * (heard + own + TIMER_RECORD_BYTES * plan.ticks_s.any()))
    )
