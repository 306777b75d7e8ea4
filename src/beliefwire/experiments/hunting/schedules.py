"""Fault schedules as Hypothesis draws, searches and shrinks them.

Hypothesis shrinks towards shorter lists and smaller numbers. So a fault is a fixed count of steps, each of which is
mildest at 0, and any of them can be lowered while the others keep their meaning.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple, TypeVar

from hypothesis import Phase, Verbosity, assume, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample, Unsatisfiable

from beliefwire.coordinator.engines.simulated import LATENCY_S
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.scenario import faults as schema
from beliefwire.coordinator.scenario.hunt import KINDS, Hunt
from beliefwire.protocol.codec import FRAME_OVERHEAD_BYTES
from beliefwire.protocol.errors import InputError

Fault = dict[str, Any]  # an entry of [[faults]]
Schedule = list[Fault]
T = TypeVar("T")

# Hypothesis mixes larger numbers from the source of imported modules into its draws, which would unsettle a seed.
STEPS = 100
LINK_KINDS = [name for name, kind in schema.KINDS.items() if issubclass(kind, schema.LinkFault)]
DRAWN_TWICE = ("loss", "partition", "crash")  # These have the most forms.
LENGTHS = ("rounds", "rounds", "short", "short", "past patience", "past patience", "past patience")


class Steps(NamedTuple):
    """One fault. Each step is a share, from 0 up to 1."""

    kind: float  # 0 is no fault at all, since Hypothesis can zero so long an item of a list but not delete it.
    lasting: float
    form: float
    breadth: float
    timing: float
    length: float
    strength: float
    variant: float
    agent: float
    start: float


def _pick(options: Sequence[T], share: float) -> T:
    return options[int(share * len(options))]


def _time(time_s: float) -> str:
    return f"{time_s * 1000:.4g}ms" if time_s < 1 else f"{time_s:.4g}s"


class Schedules:
    """The schedules that a [hunt] table allows on a plan."""

    def __init__(self, plan: Plan, bounds: Hunt) -> None:
        self._plan, self._bounds, network = plan, bounds, plan.network
        self._agents = list(dict.fromkeys(bounds.agents or network.names))
        for name in self._agents:
            network.index_of(name, "hunt.agents")
        self._last_round = plan.rounds if bounds.for_good else int(bounds.heal_by * plan.rounds)
        if self._last_round < 2:
            raise InputError(f"No fault can heal within {bounds.heal_by:.0%} of {plan.rounds} round(s). Add rounds.")
        self._round_s = max(LATENCY_S, float(plan.ticks_s.max() if bounds.for_good else plan.ticks_s.min()))
        self._kinds = [kind for kind in KINDS if kind in bounds.kinds for _ in range(1 + (kind in DRAWN_TWICE))]

    def search(self, fails: Callable[[Schedule], bool], seed: str | int, tries: int) -> Schedule | None:
        """The smallest schedule that fails, or None if none of so many does."""
        share = st.integers(0, STEPS - 1).map(lambda step: step / STEPS)
        faults = st.lists(st.tuples(*[share] * len(Steps._fields)).map(Steps._make), max_size=self._bounds.faults)
        strategy = st.builds(self._schedule, share, share, faults)
        options = settings(
            max_examples=1,  # More would mostly be variations of one another, which is wasteful with runs so dear.
            database=None,
            deadline=None,
            derandomize=False,
            phases=[Phase.generate, Phase.shrink],
            verbosity=Verbosity.quiet,
        )
        random = Random(seed)
        for _ in range(tries):
            with suppress(NoSuchExample, Unsatisfiable):
                return find(strategy, lambda drawn: assume(drawn) and fails(drawn), settings=options, random=random)
        return None

    def narrower(self, schedule: Schedule) -> list["Schedules"]:
        """Where a simpler find may lie that no small step leads to: with a fault less, or with none by the clock."""
        like = self._bounds.model_copy(update={"kinds": [fault["kind"] for fault in schedule], "faults": len(schedule)})
        is_timed = any(isinstance(fault.get(key), str) for fault in schedule for key in ("at", "duration"))
        changes = [{"faults": len(schedule) - 1}] * (len(schedule) > 1) + [{"clock": False}] * is_timed
        return [Schedules(self._plan, like.model_copy(update=change)) for change in changes]

    def _schedule(self, agent: float, start: float, faults: list[Steps]) -> Schedule:
        """Faults tend to lie near one agent and one moment, so that they often overlap, and can be shrunk together."""
        schedule: Schedule = []
        for own in (own for own in faults if own.kind):
            begins = 1 - (1 - start**2) * (1 - own.start**2)
            fault = self._fault(own._replace(agent=(agent + own.agent**2) % 1, start=begins))
            if not (fault["kind"] == "join" and any(other["kind"] == "join" for other in schedule)):
                schedule.append(fault)
        return schedule

    def _fault(self, steps: Steps) -> Fault:
        kind, bounds, round_s = _pick(self._kinds, steps.kind), self._bounds, self._round_s
        fault: Fault = {"kind": kind, **self._struck(kind, steps)}
        is_harsh, strength = steps.form >= 0.5, steps.strength + 1 / STEPS
        match kind:
            case "duplicate":
                fault["rate"] = round(strength, 2)
            case "delay":
                fault["mean"] = _time(5 * round_s * strength)
                fault |= {"jitter": _time(5 * round_s * steps.variant)} if steps.variant else {}
            case "bandwidth":  # from eight messages a round down to half of one
                size = self._plan.message_bytes + FRAME_OVERHEAD_BYTES
                fault["bytes_per_s"] = float(f"{8 / 16**steps.strength * size / round_s:.3g}")
            case "loss" if is_harsh and (links := self._links_of(_pick(self._agents, steps.agent))):
                fault = {"kind": kind, "links": [_pick(links, steps.variant)], "rate": 1}
            case "loss":
                fault |= {"rate": round(bounds.loss * strength, 6)} | ({"burst": 4} if steps.variant >= 0.5 else {})
            case "lying":
                fault["value"] = bounds.lie
            case "churn":
                fault["rate"] = round(0.08 * strength, 4)
                fault["downtime"] = _time(round_s * (1.6 * self._plan.patience_s / round_s) ** steps.variant)
        window = self._window(kind, steps)
        if kind in ("crash", "churn") and _pick(sorted(bounds.restart), steps.form) == "empty" and "duration" in window:
            fault["restart"] = "empty"
        return fault | window

    def _struck(self, kind: str, steps: Steps) -> Fault:
        """One agent or, more harshly, several. A partition takes any number, and link faults and churn take all."""
        first = int(steps.agent * len(self._agents))
        agent, *others = self._agents[first:] + self._agents[:first]
        if kind in (*LINK_KINDS, "churn") and steps.breadth >= 0.4:
            return {"agents": self._agents} if self._bounds.agents else {}
        if steps.variant >= 0.5:
            Random(steps.variant).shuffle(others)
        most = min(self._plan.network.size - 1, {"partition": len(self._agents), "crash": 2}.get(kind, 1))
        return {"agents": [agent, *others[: int(steps.breadth * most)]]}

    def _links_of(self, name: str) -> list[list[str]]:
        network = self._plan.network
        agent = network.index_of(name, "")
        arcs = [arc for pair in network.neighbours[agent].values() for arc in pair if arc is not None]
        return [[network.names[network.speakers[arc]], network.names[network.listeners[arc]]] for arc in arcs]

    def _window(self, kind: str, steps: Steps) -> Fault:
        plan, bounds, round_s = self._plan, self._bounds, self._round_s
        first = _pick(range(1, self._last_round), steps.start)
        by_clock = bounds.clock and kind != "churn"
        length, begins_by_clock = _pick(
            [(length, begins) for length in LENGTHS for begins in (False, True)] if by_clock else [("rounds", False)],
            steps.timing,
        )
        at = _time(round_s * (0.1 + steps.start * (self._last_round - 2))) if begins_by_clock else first
        if kind == "join":
            return {"at": at if begins_by_clock else first + 1}
        if bounds.for_good and steps.lasting >= 0.88 and kind not in ("delay", "bandwidth"):
            return {"at": at}
        room = plan.rounds // 2 + 1 if bounds.for_good else self._last_round - first
        if length == "rounds":
            return {"at": at, "duration": 1 + int(room * steps.length**2)}
        # In lockstep no rounds pass while neighbours wait for an agent that is out of reach.
        waits = not plan.free and kind in ("pause", "partition", "crash")
        room_s = 2.5 * plan.patience_s if bounds.for_good else room * round_s + waits * plan.patience_s
        if length == "past patience" and room_s > plan.patience_s:
            longest_s = min(room_s, 2.5 * plan.patience_s)
            return {"at": at, "duration": _time(plan.patience_s + (longest_s - plan.patience_s) * steps.length)}
        longest_s = min(room_s, 0.7 * plan.patience_s)
        return {"at": at, "duration": _time(LATENCY_S + (longest_s - LATENCY_S) * steps.length**2)}
