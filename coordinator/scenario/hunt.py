"""The schema of [hunt]."""

from typing import Annotated, Literal, Self, get_args

from pydantic import model_validator

from beliefwire.coordinator.scenario.faults import Restart
from beliefwire.coordinator.scenario.fields import AnyCase, Names, OneOrMore, Plain, Section, about

# From the mildest to the harshest, which is the order that a find is shrunk in.
Kind = Literal[
    "duplicate", "delay", "bandwidth", "loss", "pause", "partition", "crash", "churn", "join", "stubborn", "lying"
]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Hunt(Section):
    """The faults that [`beliefwire hunt`](hunting.md) draws, on top of the scenario's own. A run ignores this table."""

    kinds: Annotated[list[Annotated[Kind, AnyCase]], OneOrMore] = about(
        "`churn`, `join`, `stubborn` and `lying` may be added.", list(KINDS[: KINDS.index("churn")]), min_length=1
    )
    faults: int = about("The most faults in one schedule.", 3, ge=1, le=20)
    agents: Names | None = about("Only these agents and their links are struck. Left out: all.", min_length=1)
    heal_by: float = about("Faults end within this share of the rounds.", 0.5, gt=0, le=1)
    for_good: bool = about("Faults may also last past `heal_by`, or for good.", False)
    clock: bool = about("Faults may be given in time, on both sides of `patience`, as well as in rounds.", True)
    restart: Annotated[list[Restart], OneOrMore] = about(
        'How crashed agents come back. Add `"empty"` for restarts that lose evidence.', ["checkpoint"], min_length=1
    )
    loss: float = about("The highest rate of a `loss`, apart from one that cuts a single link.", 0.6, gt=0, le=1)
    lie: Plain = about("The parameter value that `lying` agents claim.")
    seed: int = about("It decides which schedules are drawn.", 0, ge=0)

    @model_validator(mode="after")
    def _liars_have_a_lie(self) -> Self:
        if ("lying" in self.kinds) != (self.lie is not None):
            raise ValueError('give `lie`, the value that liars claim, together with "lying" in `kinds`')
        return self
