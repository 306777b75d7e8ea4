"""How much memory is free, and a refusal of beliefs that cannot be held before planning makes any array of them."""

import resource
from contextlib import suppress
from pathlib import Path

import psutil

from beliefwire.agent.beliefs.outcomes import SAMPLE_BATCHES
from beliefwire.protocol.errors import InputError

MIB = 1 << 20
PLANNING_COPIES = 4  # of all agents' beliefs, for priors and expected evidence. Every engine needs more than this.
# A container's limit and its use so far, under versions 2 and 1 of Linux's control groups.
_CGROUP_FILES = (("memory.max", "memory.current"), ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"))


def free_memory_bytes(in_this_process: bool) -> int:
    """What the machine and any container leave, and for one process what its own limit (ulimit -v) does."""
    limits, own = [psutil.virtual_memory().available], psutil.Process().memory_info()
    for files in _CGROUP_FILES:
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            limit, used = (int(Path("/sys/fs/cgroup", name).read_text()) for name in files)
            limits.append(limit - min(used, own.rss))  # The rest of its use may be cache.
    if in_this_process and (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(max(0, limit - own.vms))
    return min(limits)


def check_beliefs_fit(agents: int, size: int, is_sampled: bool) -> None:
    needed = 8 * (PLANNING_COPIES + SAMPLE_BATCHES * is_sampled) * agents * size
    if needed > 64 * MIB and needed > (available := free_memory_bytes(in_this_process=True)):
        raise InputError(
            f"model: {agents:,} agents with beliefs of {size:,} numbers need at least {needed // MIB:,} MiB of memory, "
            f"and {available // MIB:,} MiB are free. Use fewer agents, hypotheses or grid points."
        )
