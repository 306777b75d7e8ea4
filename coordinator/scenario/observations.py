"""The schema of [observations]: a variant for each source."""

from typing import Annotated, Any, ClassVar, Literal, get_args

from beliefwire.coordinator.scenario.fields import (
    AnyCase,
    Chooses,
    Names,
    PerAgent,
    Reads,
    Section,
    Source,
    about,
    one_of,
)


class Change(Chooses):
    """A new truth, for all agents or for the chosen ones."""

    at: int = about("The first round with the new truth.", ..., ge=1)
    truth: PerAgent = about("The new truth.", ...)


class Observations(Section):
    """Drawn from `truth`, or replayed from `file`. With both, `truth` is what errors are measured against."""

    module: ClassVar[str]  # of coordinator/sources, which supplies them
    description: ClassVar[str]
    chosen_by: ClassVar[str]  # the key that selects this variant

    truth: PerAgent = about("The true parameter.")
    changes: list[Change] = about("See `[[observations.changes]]`.", [])
    on_hosts: bool = about("Each host reads its own agents' observations from its own file.", False)


class Drawn(Observations):
    module, description, chosen_by = "drawn", "observations that are drawn from `truth`", "truth"


class Table(Observations, Reads):
    """Keys for recorded observations, in `file` or on the hosts."""

    layout: Annotated[Literal["long", "columns", "rows"], AnyCase] = about(
        "A row per observation, a column per agent, or a row per agent.", "long"
    )
    agent: str | None = about("The column of agents' names (default `agent` in the long layout).")
    value: Names | None = about("The column of values (default `value`), or a multinomial's columns.")
    round: Names | None = about("The column or columns that order the rounds. Left out: file order.")
    ignore: Names = about("Columns that hold no observations.", [])
    day_first: bool | None = about("Whether 3/4/2024 is the 3rd of April.")


class Recorded(Table):
    """Observations that the coordinator replays."""

    module, description, chosen_by = "recorded", "observations from a file", "file"
    file: Source = about("Recorded data: CSV, TSV, space-separated text, Parquet or xlsx.")


class OnHosts(Table):
    module, description, chosen_by = "on_hosts", "`on_hosts`: name each file on its host's command line", "on_hosts"


AnySource = OnHosts | Recorded | Drawn


def variant_of(table: dict[str, Any]) -> tuple[type[Section], str]:
    for variant in get_args(AnySource):
        if (value := table.get(variant.chosen_by)) is not None and value is not False:
            return variant, variant.description
    raise ValueError("give a `truth` to draw from, or a `file` to replay")


AnyObservations = Annotated[AnySource, one_of(AnySource, variant_of)]
