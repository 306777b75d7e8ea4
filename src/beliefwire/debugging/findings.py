"""What a replay showed."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from beliefwire.agent import plugins
from beliefwire.coordinator.judging.phrases import count
from beliefwire.debugging.replayer import Difference, Failure
from beliefwire.result import Result

MOST_GAPS = 5


@dataclass(repr=False)
class Findings:
    """docs/debugging.md describes the attributes."""

    agents: int = 0
    processes: int = 0
    rounds: int = 0  # of all agents together, that came out as in their traces
    beliefs: int | None = None  # that came out as in the recording; None if there is none
    differences: list[Difference] = field(default_factory=list)  # each agent's first, the earliest first
    failures: list[Failure] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    is_edited: bool = False
    result: Result | None = None

    def __repr__(self) -> str:
        return self.verdict

    @property
    def matches(self) -> bool:
        """Whether all that was asked for was replayed, and came out the same."""
        return not (self.differences or self.gaps)

    @property
    def exit_status(self) -> int:
        return 1 if self.differences else 2 if self.gaps else 0

    @property
    def verdict(self) -> str:
        return "\n".join([*self.code, *self._sentences()])

    def _sentences(self) -> Iterator[str]:
        restarts = f" and {count(self.processes - self.agents, 'restart')}" * (self.processes > self.agents)
        yield f"Replayed {count(self.agents, 'agent')}{restarts}."
        yield from self.gaps[:MOST_GAPS]
        if len(self.gaps) > MOST_GAPS:
            yield f"There are {len(self.gaps) - MOST_GAPS:,} more such gaps."
        checked = count(self.rounds, "update") + (
            "" if self.beliefs is None else f" and {count(self.beliefs, 'recorded belief')}"
        )
        if self.differences:
            round_, agent, what = self.differences[0]
            yield f"The replay first differs in round {round_}, at agent {agent!r}: {what}."
            if len(self.differences) > 1:
                yield f"In all, {len(self.differences):,} agents differ."
            yield (
                "Each agent still hears what it heard then, so run the scenario again to see what the edit leads to."
                if self.is_edited
                else "If no code was edited, the rule or likelihood depends on more than its inputs (such as random "
                "numbers, the clock or a global), or this machine rounds differently."
            )
        elif self.gaps:
            yield f"Only part of the run could be replayed. That part is the same: {checked}."
        else:
            yield f"The replay matches the run bit for bit: {checked}."
            for round_, agent, error in self.failures:
                when = f"in round {round_}" if round_ else "before its first round"
                yield f"As in the run, agent {agent!r} failed {when}: {plugins.explain(error)}."
