"""Commands that read and show: inspect, scenarios, report and export."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from beliefwire.cli.options import RunArgument, ScenarioArgument, Settings, changes
from beliefwire.protocol.errors import InputError, some, suggest


def print_rows(rows: list[list[Any]], header: list[str] | None = None) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*(header or []), show_header=bool(header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    for column in table.columns:
        column.overflow = "fold"
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def inspect(
    scenario: ScenarioArgument,
    as_json: Annotated[bool, Option("--json", help="Print everything, as JSON.")] = False,
    settings: Settings = None,
) -> None:
    """Show what was read, what theory predicts and what a run would need."""
    from beliefwire import api
    from beliefwire.analysis.theory.wording import predictions_in_words

    found = api.inspect(scenario, changes(settings))
    if as_json:
        print(json.dumps(found, indent=1))
        return
    degrees, arc, data = found["degrees"], found["example_arc"], found["data"]
    contacts, reading = found["contacts"], "line {line}: {agent!r} reads {value} in round {round:,}"
    flow = "both ways along every link"
    if found["directed"] and arc:
        reach = "everyone reaches everyone" if found["strongly_connected"] else "not everyone reaches everyone"
        flow = (
            f"one way: {arc['listener']!r} hears {arc['speaker']!r}, for example (`reverse = true` turns it); {reach}"
        )
    rows = {
        "graph": f"{found['agents']:,} agents, {found['links']:,} {'directed ' * found['directed']}links",
        "first agents": ", ".join(map(repr, found["first_agents"])),
        "first edges": "\n".join(_edge_in_words(edge, found["directed"]) for edge in found["first_edges"]),
        "contacts": contacts
        and f"{contacts['count']:,}, each a link in one round, until round {contacts['last_round']:,}",
        "components": f"{found['components']:,}",
        "beliefs flow": flow,
        "agents hear": f"{degrees['min']:,} to {degrees['max']:,} others, {degrees['mean']:.3g} on average"
        if degrees["min"] < degrees["max"]
        else f"{degrees['min']:,} each",
        "weights": found["weights"],
        "hear nobody": some(found["hear_nobody"]),
        "attributes": some(found["attributes"], 12),
        "edge attributes": some(found["edge_attributes"], 12),
        "communities": some(f"{name} ({size:,})" for name, size in (found["communities"] or {}).items()),
        "rounds": f"{found['rounds']:,}" if found["rounds"] else "no fixed number",
        "first parameters": "\n".join(
            f"{agent!r} has {some(f'{value} under {name}' for name, value in own.items())}"
            for agent, own in (found["first_parameters"] or {}).items()
        ),
        "data": data
        and f"{data['observations']:,} observations in {data['streams']:,} streams, {data['missing']:,} missing",
        "values": data and f"from {data['min']} to {data['max']}, mean {_rounded(data['mean'])}",
        "first readings": data and "\n".join(map(reading.format_map, data["first"])),
        "traces": (traces := found["traces"])
        and f"about {traces['estimate_bytes'] / 2**20:,.1f} MiB, and at most {traces['limit_bytes'] / 2**20:,g} MiB",
        "notes": "\n".join(found["notes"]),
        **predictions_in_words(found["predictions"]),
    }
    for engine, needs in found["engines"].items():
        descriptors = f", {needs['descriptors']:,} descriptors" * bool(needs["descriptors"])
        rows[f"on {engine}"] = needs["refusal"] or f"about {needs['memory_mib']:,} MiB{descriptors}"
    print_rows([[key, text] for key, text in rows.items() if text])


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return [_rounded(part) for part in value]
    return float(f"{value:.12g}") if isinstance(value, float) else value


def _edge_in_words(edge: dict[str, Any], directed: bool) -> str:
    details = "".join(f", {key} {edge[key]}" for key in ("weight", "round") if edge.get(key))
    return f"{edge['source']!r} {'->' if directed else '-'} {edge['target']!r}{details}"


def scenarios(
    name: Annotated[str | None, Argument(help="Copy this one out, to edit.")] = None,
    out: Annotated[Path | None, Option(metavar="PATH", help="A .toml file or a folder. Default: this folder.")] = None,
) -> None:
    """List the shipped scenarios, or copy one out."""
    import tomllib

    from beliefwire.scenarios import FOLDER, shipped

    texts = {key: path.read_text(encoding="utf-8") for key, path in shipped().items()}
    if name is None:
        print_rows([[key, tomllib.loads(text)["description"]] for key, text in texts.items()])
        print("\nRun one with `beliefwire run NAME`, or copy it out with `beliefwire scenarios NAME`.")
        return
    if name not in texts:
        raise InputError(f"There is no shipped scenario {name!r}. {suggest(name, texts)}")
    target = out if out and out.suffix == ".toml" else (out or Path()) / f"{name}.toml"
    copies = {target: texts[name]}
    copies |= {
        target.with_name(code.name): code.read_text(encoding="utf-8")
        for code in FOLDER.glob("*.py")
        if code.name in texts[name]
    }
    for path in copies:
        if path.exists():
            raise InputError(f"{path} exists already, and is never overwritten. Choose another place with --out.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        for path, text in copies.items():
            path.write_text(text, encoding="utf-8")
            print(f"Wrote {path}")
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None


def report(
    directory: RunArgument,
    agent: Annotated[str | None, Option(metavar="NAME", help="In a traced run, show this agent's messages.")] = None,
    round_: Annotated[int | None, Option("--round", metavar="K", min=1, help="Show those around this round.")] = None,
) -> None:
    """Write report.html, and each plot as PNG, SVG, PDF and CSV. For a sweep, write its plots."""
    from beliefwire.analysis.stored_sweep import is_sweep
    from beliefwire.result import Result, SweepResult

    if is_sweep(directory):
        print(*SweepResult(directory).report(), sep="\n")
        return
    result = Result(directory)
    print(f"{result.verdict}\nWrote {result.report(True, agent, round_)}, and the plots in {directory / 'figures'}")


def export(
    directory: RunArgument,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: export/ in the run directory.")] = None,
) -> None:
    """Write a run's tables as CSV, and its graph as GEXF."""
    from beliefwire.coordinator.recording.directory import refuse_if_used
    from beliefwire.result import Result

    result = Result(directory)
    if out:
        refuse_if_used(out)
    for path in result.export(out):
        print(f"Wrote {path}")
