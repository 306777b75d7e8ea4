"""beliefwire run."""

import sys
from typing import Annotated

from typer import Exit, Option

from beliefwire.cli import BEGAN_S
from beliefwire.cli.options import EngineName, Out, ScenarioArgument, Settings, changes


def run(
    scenario: ScenarioArgument,
    engine: Annotated[EngineName, Option(help="What runs the agents.")] = EngineName.processes,
    out: Out = None,
    settings: Settings = None,
    report: Annotated[bool, Option(help="Write report.html at the end.")] = True,
) -> None:
    """Run a scenario, and say what the network concluded."""
    from beliefwire.coordinator.scenario.loading import load_scenario

    checked = load_scenario(scenario, changes(settings))
    from beliefwire import api
    from beliefwire.cli.progress import TerminalWatcher, progress_bar
    from beliefwire.coordinator.recording.directory import Directory

    plan = api.prepare(checked, engine, out)
    for note in plan.notes:
        print(f"note: {note}", file=sys.stderr)
    directory = Directory(out or api.new_folder(scenario))
    with progress_bar("Learning") as show:
        watcher = TerminalWatcher(show, checked.replicate, checked.replicates)
        result, _ = api.carry_out(plan, engine.value, directory, watcher, BEGAN_S)
    print(result.verdict, file=sys.stderr if result.status == "failed" else sys.stdout, flush=True)
    reported = report and result.status in ("finished", "degraded")
    print(f"Results: {result.report() if reported else result.path}")
    raise Exit(result.exit_status)
