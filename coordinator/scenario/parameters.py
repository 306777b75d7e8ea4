"""The schema of model.parameters."""

from typing import Annotated, Any

from pydantic import Field, ValidationInfo, WrapValidator

from beliefwire.coordinator.scenario.fields import Column, Columns, Reads, Source, Unmatched, about, as_toml, lower


class ParameterFile(Reads):
    """A table of parameters. It has a column for each hypothesis, or one column that names each row's hypothesis."""

    file: Source = about("In any format that observations can have.", ...)
    agent: Column | None = about("The column of agents' names (default `agent`). With none, the table holds for all.")
    hypothesis: Column | None = about("The column of hypotheses' names (default `hypothesis`), if there is one.")
    symbol: Column | None = about("The column of symbols (default `symbol`), if each has a row of its own.")
    value: Columns | None = about("The columns that hold the parameters, in order. Left out: all others.")
    unmatched: Unmatched = about("What to do with agents that are not in the graph.", "refuse")


def _parameters(value: Any, _: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) or hasattr(value, "columns") or hasattr(value, "__fspath__"):
        value = {"file": value}
    if isinstance(value, dict) and "file" in map(lower, value):
        return ParameterFile.model_validate(value, context=info.context)
    return as_toml(value)


Parameters = Annotated[ParameterFile | Any, WrapValidator(_parameters), Field(title="per agent, or table")]
