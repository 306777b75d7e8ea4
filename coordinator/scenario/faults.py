"""The schema of [[faults]]."""

from typing import Annotated, Literal

from pydantic import Field

from beliefwire.coordinator.scenario.fields import (
    AnyCase,
    Chooses,
    Names,
    PerLink,
    Plain,
    RoundOrTime,
    Time,
    about,
    by_kind,
    find_kind,
    one_of,
)
from beliefwire.protocol import faults

Restart = Annotated[faults.Restart, AnyCase]


class Fault(Chooses):
    """Keys that every fault takes."""

    kind: str
    at: RoundOrTime = about('When it begins: as the agent starts this round, or at a time such as `"2s"`.', 0)
    duration: RoundOrTime | None = about("How long it lasts, in rounds or as a time. Left out: for good.")


class LinkFault(Fault):
    """Keys of `loss`, `delay`, `duplicate` and `bandwidth`. With agents chosen, they act on those agents' links."""

    links: list[Annotated[Names, Field(min_length=2, max_length=2)]] | None = about(
        'Only these directions, as in `[["0", "1"]]` for what 0 sends to 1. Left out: all.'
    )
    both_ways: bool = about("Also the reverse of each of `links`.", False)


class Loss(LinkFault):
    """Messages vanish."""

    kind: Literal["loss"]
    rate: PerLink = about("The share of messages lost, from 0 to 1.", ...)
    burst: float = about("The mean length of a run of losses. 1 makes losses independent.", 1.0, ge=1)


class Delay(LinkFault):
    """Messages arrive late, and out of order if there is jitter."""

    kind: Literal["delay"]
    mean: PerLink = about("The mean delay, as a time.", ...)
    jitter: PerLink = about("Each delay is uniform within this much of the mean, and never below 0.", "0s")


class Duplicate(LinkFault):
    """Messages arrive twice."""

    kind: Literal["duplicate"]
    rate: PerLink = about("The share of messages doubled, from 0 to 1.", ...)


class Bandwidth(LinkFault):
    """Messages queue for a slow link, which drops what would wait behind more than 64."""

    kind: Literal["bandwidth"]
    bytes_per_s: PerLink = about("The link's capacity.", ...)


class Partition(Fault):
    """The chosen agents are cut off from the rest, in both directions."""

    kind: Literal["partition"]


class Crash(Fault):
    """The chosen agents are killed with SIGKILL, and restarted after `duration`."""

    kind: Literal["crash"]
    restart: Restart | None = about("`checkpoint` (the default) misses no observation. `empty` starts from the prior.")


class Pause(Fault):
    """The chosen agents are frozen with SIGSTOP."""

    kind: Literal["pause"]


class Churn(Fault):
    """Agents crash at random and come back."""

    kind: Literal["churn"]
    rate: float = about("Each agent's chance of crashing in each round.", ..., ge=0, le=1)
    downtime: Time = about("How long each stays down.", "100ms")
    restart: Restart = about("As for `crash`.", "checkpoint")


class Join(Fault):
    """The chosen agents do not exist until `at`. With `duration` they leave again."""

    kind: Literal["join"]


class Stubborn(Fault):
    """The chosen agents stop updating, and keep telling their neighbours the same."""

    kind: Literal["stubborn"]
    value: Plain = about("The parameter value or hypothesis that they insist on. Left out: the belief that they hold.")
    strength: float = about(
        "How sure they are of `value`, in observations or, over hypotheses, in nats.", 100.0, gt=0, le=1e12
    )


class Lying(Fault):
    """The chosen agents learn as usual, but send a false belief."""

    kind: Literal["lying"]
    value: Plain = about("The parameter value or hypothesis that they claim.", ...)
    strength: float = about(
        "How sure they claim to be, in observations or, over hypotheses, in nats.", 1e6, gt=0, le=1e12
    )


class Biased(Fault):
    """The chosen agents' sensors are off. Give `offset` or `truth`."""

    kind: Literal["biased"]
    offset: float | None = about("Added to each observation.")
    truth: Plain = about("Their observations are drawn from this parameter value or hypothesis.")


AnyKind = Loss | Delay | Duplicate | Bandwidth | Partition | Crash | Pause | Churn | Join | Stubborn | Lying | Biased
KINDS: dict[str, type[Fault]] = by_kind(AnyKind)
AnyFault = Annotated[
    AnyKind, one_of(AnyKind, lambda table: (find_kind(table.get("kind"), KINDS), f"a {table['kind']} fault"))
]
