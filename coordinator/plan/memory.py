"""A refusal of beliefs that cannot be held, before planning makes any array of them."""

import resource

import psutil

from beliefwire.agent.beliefs.outcomes import SAMPLE_BATCHES
from beliefwire.protocol.errors import InputError

MIB = 1 << 20
PLANNING_COPIES = 4  # of all agents' beliefs, for priors and expected evidence. Every engine needs more than this.


def available_bytes() -> int:
    """What this process can still allocate."""
    available, limit = int(psutil.virtual_memory().available), resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return available
    return max(0, min(available, limit - psutil.Process().memory_info().vms))


def check_beliefs_fit(agents: int, size: int, is_sampled: bool) -> None:
    needed = 8 * (PLANNING_COPIES + SAMPLE_BATCHES * is_sampled) * agents * size
    if needed > 64 * MIB and needed > (available := available_bytes()):
        raise InputError(
            f"model: {agents:,} agents with beliefs of {size:,} numbers need at least {needed // MIB:,} MiB of memory, "
            f"and {available // MIB:,} MiB are free. Use fewer agents, hypotheses or grid points."
        )
