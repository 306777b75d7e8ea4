"""The building blocks of the schema."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

from beliefwire.agent import plugins
from beliefwire.protocol.errors import suggest
from beliefwire.protocol.times import seconds


class Section(BaseModel):
    """A table of the scenario. Keys may be in any letter case, and an unknown one is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True)
    takes_other_keys: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        folded = {lower(key) if lower(key) in cls.model_fields else key: value for key, value in table.items()}
        if len(folded) < len(table):
            raise ValueError("a key is given twice, in different letter case")
        for key in folded:
            if key not in cls.model_fields and not cls.takes_other_keys:
                raise ValueError(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return {**folded, "kind": lower(folded["kind"])} if "kind" in folded.keys() & cls.model_fields else folded


def one_of(union: Any, choose: Callable[[dict[str, Any]], tuple[type[Section], str]]) -> WrapValidator:
    """Validates a table as the variant that `choose` names and describes. Another variant's key is refused."""

    def validate(table: Any, _: Any, info: ValidationInfo) -> Section:
        if isinstance(table, union):
            return table
        if not isinstance(table, dict):
            raise ValueError(f"expected a table, not {table!r:.60}")
        variant, description = choose({lower(key): value for key, value in table.items()})
        for key in map(lower, table):
            if key not in variant.model_fields and any(key in other.model_fields for other in get_args(union)):
                raise ValueError(f"`{key}` has no meaning for {description}")
        return variant.model_validate(table, context=info.context)

    return WrapValidator(validate)


def by_kind(union: Any) -> dict[str, Any]:
    """The variant for each value of the key `kind`."""
    variants = [variant for variant in get_args(union) if "kind" in variant.model_fields]
    return {kind: variant for variant in variants for kind in get_args(variant.model_fields["kind"].annotation)}


def find_kind(kind: Any, kinds: dict[str, Any]) -> Any:
    if not isinstance(kind, str) or lower(kind) not in kinds:
        raise ValueError(f"{f'unknown kind {kind!r}' if kind else '`kind` is missing'}. {suggest(kind, kinds)}")
    return kinds[lower(kind)]


def about(text: str, default: Any = None, **constraints: Any) -> Any:
    return Field(default, description=text, **constraints)


def lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _time(value: Any) -> Any:
    seconds(value)
    return value


def _round_or_time(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return _time(value)
    if not (0 <= value < 2**53 and value == int(value)):
        raise ValueError(f'{value!r} is neither a whole number of rounds nor a time such as "2s"')
    return int(value)


def _beside_scenario(name: str | Path, info: ValidationInfo) -> str:
    folder = info.context["folder"] if info.context else Path()
    return str((folder / Path(str(name).replace("\\", "/")).expanduser()).resolve())


def _source(value: Any, info: ValidationInfo) -> Any:
    """A path, made absolute. The Python API may put a networkx graph or a DataFrame in its place."""
    if isinstance(value, str | Path):
        return _beside_scenario(value, info)
    if not (hasattr(value, "edges") or hasattr(value, "columns")):
        raise ValueError("expected the name of a file")
    return value


def _code(value: Any, info: ValidationInfo) -> Any:
    if callable(value):
        return plugins.reference_to(value)
    if isinstance(value, str) and (place := plugins.split_file(value.strip())):
        return f"{_beside_scenario(place[0], info)}:{place[1]}"
    return value


def _listed(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value if isinstance(value, list | tuple) else [value]


def _as_toml(value: Any) -> Any:
    """numpy's arrays and numbers as TOML can hold them."""
    if isinstance(value, dict):
        return {str(key): _as_toml(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_toml(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


AnyCase = BeforeValidator(lower)
OneOrMore = BeforeValidator(_listed)
Time = Annotated[str, BeforeValidator(_time), Field(title="time")]
RoundOrTime = Annotated[int | str, BeforeValidator(_round_or_time), Field(title="round or time")]
Source = Annotated[Any, AfterValidator(_source), Field(title="file")]
Code = Annotated[str, BeforeValidator(_code)]
Names = Annotated[list[str], OneOrMore]
Plain = Annotated[Any, AfterValidator(_as_toml), Field(title="number or list")]
PerAgent = Annotated[Any, AfterValidator(_as_toml), Field(title="per agent")]
PerLink = Annotated[Any, AfterValidator(_as_toml), Field(title="per link")]


class Chooses(Section):
    """Keys with which a fault or a change of truth picks out agents."""

    agents: Names | None = about("These agents, by name.")
    where: dict[str, Plain] | None = about('The agents with these attribute values, as in `{ party = "Labour" }`.')
    count: int | None = about("This many of them (or of all), picked at random.", ge=0)


class Reads(Section):
    """Keys of [graph] and [observations], for a table that does not say enough about itself. Rarely needed."""

    header: bool | None = about("Whether the table has a header row.")
    decimal: Literal[".", ","] | None = about("The decimal mark.")
    sheet: str | None = about("The sheet of a workbook. Left out: the first with the needed columns.")
    unmatched: Annotated[Literal["refuse", "ignore"], AnyCase] = about(
        "What to do with rows whose name is not in the graph.", "refuse"
    )
