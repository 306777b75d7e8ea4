"""Whether an engine can run a plan on this machine, decided before anything starts."""

import resource
from typing import TYPE_CHECKING, NamedTuple

import psutil

from beliefwire.agent import plugins
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.sockets import raise_descriptor_limit

if TYPE_CHECKING:  # a remote host checks its machine without importing the planner
    from beliefwire.coordinator.plan.building import Plan

MIB = 1 << 20
PROCESS_BYTES = 3 * MIB
SOCKET_BYTES = 100_000
THREADS_PER_AGENT = 4
DESCRIPTORS_PER_LINK = 3  # a host has a link to each of its agents, so on one machine it needs the most
SPARE_DESCRIPTORS = 64


class Needs(NamedTuple):
    memory_bytes: int
    descriptors: int  # in the process that needs most


def needs(plan: "Plan", engine: str) -> Needs:
    agents, arcs, belief_bytes = plan.network.size, len(plan.network.speakers), 8 * plan.belief.size
    if engine == "array":
        return Needs(12 * agents * belief_bytes + 60 * arcs, 0)
    held = belief_bytes * (20 * agents + 3 * arcs)
    if engine == "simulated":
        return Needs(60_000 * agents + 1000 * arcs + held, 0)
    return Needs(host_needs(agents).memory_bytes + SOCKET_BYTES * arcs + held, host_needs(agents).descriptors)


def _against_array(plan: "Plan") -> list[str]:
    reasons = {
        "has no faults": bool(plan.scenario.faults),
        "has no free-running time": plan.free,
        f"cannot run {plan.rule_name!r}, which tells each neighbour something different": plan.rule.per_neighbour,
    }
    return [reason for reason, applies in reasons.items() if applies]


def suits_array(plan: "Plan") -> bool:
    return not _against_array(plan)


def check_engine(plan: "Plan", engine: str, remote: bool = False, in_other_processes: bool = False) -> None:
    if engine == "array" and (reasons := _against_array(plan)):
        raise InputError(f"The array engine {reasons[0]}. Use --engine simulated, or processes.")
    if plan.source is None and not remote:
        raise InputError("observations.on_hosts needs hosts: run with --listen.")
    in_memory = [name for name in plan.code if plugins.is_in_memory(name)]
    if in_memory and (engine == "processes" or in_other_processes):
        name = in_memory[0].split(":")[1]
        raise InputError(
            f"{name} is defined in a notebook, a function or __main__, where other processes cannot import it. "
            f'Move it to a file of its own and pass "that_file.py:{name}", or call run with engine="simulated".'
        )
    if remote and (engine != "processes" or plan.scenario.replicates > 1):
        raise InputError("--listen runs one replicate, on the processes engine.")
    if not remote:
        check_machine(needs(plan, engine), engine, plan.network.size)


def host_needs(agents: int) -> Needs:
    """The least that so many agents' processes take, whatever their links."""
    return Needs(PROCESS_BYTES * agents, DESCRIPTORS_PER_LINK * agents + SPARE_DESCRIPTORS)


def check_machine(needed: Needs, engine: str, agents: int) -> None:
    available = psutil.virtual_memory().available
    way_out = "Use a smaller network" + (", more machines (--listen) or --engine array." if engine != "array" else ".")
    if needed.memory_bytes > available:
        raise InputError(
            f"graph: this run needs about {needed.memory_bytes // MIB:,} MiB of memory, and {available // MIB:,} MiB "
            f"are free. {way_out}"
        )
    if engine != "processes":
        return
    if needed.descriptors > (limit := raise_descriptor_limit()):
        raise InputError(
            f"graph: this run needs {needed.descriptors} open file descriptors in one process, and the hard limit is "
            f"{limit}. Raise it (ulimit -n {needed.descriptors}), or use --engine simulated or array."
        )
    threads, most = THREADS_PER_AGENT * agents + 64, resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if most != resource.RLIM_INFINITY and threads > most:
        raise InputError(f"graph: this run needs {threads} threads, and the limit is {most} (ulimit -u). {way_out}")
