"""Commands that run many settings."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from beliefwire.cli.describing import print_rows
from beliefwire.cli.options import EngineName, Out, ScenarioArgument, Scheduler, Settings, Workers, changes
from beliefwire.protocol.errors import InputError

SHOWN_SETTINGS = 40
SHOWN_METRICS = ("error", "disagreement", "coverage", "width", "share_right", "recovery")


def sweep(
    scenario: ScenarioArgument,
    values: Annotated[
        list[str],
        Argument(
            metavar="KEY=A,B,C ...", help="Every combination is run. 1..9, 0.1..0.5:5 and 0.001..1:4:log are ranges."
        ),
    ],
    out: Out = None,
    engine: Annotated[EngineName | None, Option(help="Default: array where it can, or else simulated.")] = None,
    settings: Settings = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a scenario over the values of some keys. The same command again resumes it."""
    from beliefwire.cli.progress import progress_bar
    from beliefwire.coordinator.scenario.loading import split_settings
    from beliefwire.experiments.sweep_values import parse_values
    from beliefwire.experiments.sweeps import Sweep, combinations
    from beliefwire.result import SweepResult

    swept = {key: parse_values(text) for key, text in split_settings(values).items()}
    fixed = changes(settings)
    if len(swept) < len(values) or swept.keys() & fixed.keys():
        raise InputError("A key is given twice. List all its values in one place, as in graph.n=10,100.")
    plan = Sweep(combinations(scenario, swept, fixed), engine, out)
    with progress_bar("Sweeping") as show:
        table = plan.run(workers, scheduler, show)
    metrics = [name for name in SHOWN_METRICS if name in table and table[name].notna().any()]
    print_frame(table.groupby(list(swept), sort=False)[metrics].mean().head(SHOWN_SETTINGS).reset_index())
    print(f"Results: {plan.folder / 'sweep.csv'} ({len(plan.settings):,} setting(s), {len(table):,} row(s))")
    print(*SweepResult(plan.folder).report(), sep="\n")
    if (table["status"] != "finished").any():
        raise Exit(3)


def hunt(
    scenario: ScenarioArgument,
    budget: Annotated[str, Option(metavar="TIME", help="How long to search.")] = "60s",
    out: Annotated[Path | None, Option(metavar="FILE", help="Where a find goes. Default: a new file here.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let a find replace the file that --out names.")] = False,
    settings: Settings = None,
    workers: Workers = None,
) -> None:
    """Search for the fewest and mildest faults under which a scenario misses its expectations, raises or hangs."""
    from beliefwire.cli.progress import progress_bar
    from beliefwire.coordinator.scenario.loading import load_scenario
    from beliefwire.experiments.hunting.find_file import unused
    from beliefwire.experiments.hunting.hunt import run_hunt

    checked = load_scenario(scenario, changes(settings))
    out = out or unused(Path(f"{Path(scenario).stem}-found.toml"))
    with progress_bar("Hunting") as show:
        findings = run_hunt(checked, budget, out, overwrite, workers, show)
    print(findings.verdict)
    raise Exit(findings.exit_status)


def reproduce(
    name: Annotated[str, Argument(help="exponential-families, communities, exact or messages.")],
    out: Out = None,
    settings: Settings = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a published experiment, and draw its figures. Vary it with --set."""
    from beliefwire.analysis.export import write_csv
    from beliefwire.cli.progress import progress_bar
    from beliefwire.experiments.reproductions import find_parts
    from beliefwire.experiments.sweeps import Sweep

    parts = find_parts(name)
    main, *others = ((title, part.settings(changes(settings))) for title, part in parts.items())
    first = Sweep(main[1], None, out, name)
    sweeps = {main[0]: first} | {title: Sweep(own, None, first.folder / title) for title, own in others}
    for title, plan in sweeps.items():
        with progress_bar(title) as show:
            plan.run(workers, scheduler, show)
        findings = parts[title].conclude(plan, first.folder)
        write_csv(findings, first.folder / f"{title}-findings.csv")
        print_frame(findings)
        print()
    print(f"Figures and tables: {first.folder}")


def print_frame(table: Any) -> None:
    cells = table.astype(object).map(lambda cell: f"{cell:.4g}" if isinstance(cell, float) else cell)
    print_rows(cells.to_numpy().tolist(), list(table.columns))
