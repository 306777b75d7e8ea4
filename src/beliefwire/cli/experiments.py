"""Commands that run many settings."""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from beliefwire.cli.describing import print_rows
from beliefwire.cli.options import EngineName, Out, ScenarioArgument, Scheduler, Settings, Workers, changes

SHOWN_SETTINGS = 40
SHOWN_METRICS = ("error", "disagreement", "coverage", "width", "share_right", "recovery")


def sweep(
    scenario: ScenarioArgument,
    values: Annotated[list[str], Argument(metavar="KEY=A,B,C ...", help="Every combination is run.")],
    out: Out = None,
    engine: Annotated[EngineName | None, Option(help="Default: array where it can, or else simulated.")] = None,
    settings: Settings = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a scenario over the values of some keys. The same command again resumes it."""
    from beliefwire.analysis.sweeps import Sweep, combinations
    from beliefwire.cli.progress import progress_bar
    from beliefwire.coordinator.scenario.loading import split_settings

    swept = {key: _listed(text) for key, text in split_settings(values).items()}
    plan = Sweep(combinations(scenario, swept, changes(settings)), engine and engine.value, out)
    with progress_bar("Sweeping") as show:
        table = plan.run(workers, scheduler, show)
    metrics = [name for name in SHOWN_METRICS if name in table and table[name].notna().any()]
    means = table.groupby(list(swept), sort=False)[metrics].mean().head(SHOWN_SETTINGS)
    rows = means.map("{:.4g}".format).reset_index()
    print_rows(rows.to_numpy().tolist(), list(rows.columns))
    print(f"Results: {plan.folder / 'sweep.csv'} ({len(plan.settings):,} settings, {len(table):,} rows)")
    if (table["status"] != "finished").any():
        raise Exit(3)


def _listed(text: str) -> list[Any]:
    from beliefwire.coordinator.scenario.loading import parse_value

    whole = parse_value(f"[{text}]")
    return whole if isinstance(whole, list) else [parse_value(word) for word in text.split(",")]


def reproduce(
    name: Annotated[str, Argument(help="exponential-families, concentration, communities or exact.")],
    out: Out = None,
    settings: Settings = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a published experiment, and draw its figures. Vary it with --set."""
    from beliefwire.analysis.reproductions import find_experiment
    from beliefwire.analysis.sweeps import Sweep
    from beliefwire.cli.progress import progress_bar

    experiment = find_experiment(name)
    plan = Sweep(experiment.settings(changes(settings)), None, out, name)
    with progress_bar("Reproducing") as show:
        plan.run(workers, scheduler, show)
    findings = experiment.conclude(plan)
    print_rows(
        findings.map(lambda cell: f"{cell:.4g}" if isinstance(cell, float) else cell).to_numpy().tolist(),
        list(findings.columns),
    )
    print(f"Figures and tables: {plan.folder}")
