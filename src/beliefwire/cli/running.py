"""beliefwire run, and the replay of a finished one."""

import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Exit, Option

from beliefwire.cli import BEGAN_S
from beliefwire.cli.options import (
    EngineName,
    Estimates,
    Keys,
    Out,
    RunArgument,
    ScenarioArgument,
    Settings,
    Wait,
    changes,
    time_option,
)
from beliefwire.coordinator.judging.reading import COMPLETE
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.messages import DEFAULT_PORT

PageAddress = Annotated[
    str, Option("--dashboard-address", metavar="HOST:PORT", help="Where the page listens. Port 0 takes any.")
]
Browser = Annotated[bool, Option(help="Open the page in a browser, when run from a terminal.")]
LOOPBACK = "127.0.0.1:0"


def run(
    scenario: ScenarioArgument,
    engine: Annotated[EngineName, Option(help="What runs the agents.")] = "processes",
    out: Out = None,
    settings: Settings = None,
    workers: Annotated[int | None, Option(min=1, help="Processes for the replicates. Default: all cores.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the replicates on a Dask cluster.")] = None,
    report: Annotated[bool, Option(help="Write report.html at the end.")] = True,
    dashboard: Annotated[bool, Option("--dashboard", help="Watch the run in a browser, and break it by hand.")] = False,
    pace: Annotated[bool, Option(help="With --dashboard, slow a short run down so that it can be watched.")] = True,
    page_address: PageAddress = LOOPBACK,
    browser: Browser = True,
    listen: Annotated[bool, Option("--listen", help="Run no agents here; wait for `beliefwire host`s.")] = False,
    hosts: Annotated[int, Option(min=1, help="With --listen, how many.")] = 1,
    bind: Annotated[str, Option(metavar="ADDRESS", help="With --listen, the interface.")] = "0.0.0.0",
    port: Annotated[int, Option(min=0, max=65535, help="With --listen, the port.")] = DEFAULT_PORT,
    keys: Keys = Path("keys"),
    wait: Wait = "10min",
    resume: Annotated[bool, Option("--resume", help="With --listen, take over the run in this directory.")] = False,
    estimates: Estimates = "",
) -> None:
    """Run a scenario, and say what the network concluded."""
    from beliefwire.coordinator.scenario.loading import load_scenario

    header = None
    if resume:
        from beliefwire.coordinator.engines.journal import read_header

        if dashboard or settings or (out and out.resolve() != Path(scenario).resolve()):
            raise InputError("--resume takes the run as it is, so it goes with none of --set, --out and --dashboard.")
        header, out = read_header(Path(scenario)), None
        listen, hosts = True, header["hosts"]
    checked = load_scenario(scenario, header["changes"] if header else changes(settings))
    if estimates and listen:
        raise InputError("--estimates: with --listen the agents are elsewhere. Give it to each `beliefwire host`.")
    if hosts > 1 and not listen:
        raise InputError("--hosts goes with --listen.")
    if dashboard and (engine != "processes" or checked.replicates > 1):
        raise InputError(
            "--dashboard shows one replicate on real processes. For other runs, use `beliefwire replay DIR`."
        )
    from beliefwire import api
    from beliefwire.cli.progress import TerminalWatcher, progress_bar
    from beliefwire.coordinator.engines.watcher import Watcher
    from beliefwire.coordinator.recording.directory import Directory
    from beliefwire.coordinator.scenario.bundle import change_times

    plan = api.prepare(checked, engine, out, remote=listen, estimates=estimates)
    for note in plan.notes:
        print(f"note: {note}", file=sys.stderr)
    with ExitStack() as stack:
        remote_engine = page = journal = None
        pool = stack.enter_context(api.spreading(checked, engine, workers, scheduler))
        if dashboard:
            from beliefwire.dashboard.live import LiveRun, paced
            from beliefwire.dashboard.server import Server

            plan = paced(plan, checked.timing.model_fields_set) if pace else plan
            page = stack.enter_context(Server(page_address))
        if listen:
            from beliefwire.coordinator.engines.host_server import HostServer
            from beliefwire.coordinator.engines.journal import Journal
            from beliefwire.coordinator.engines.processes import Processes
            from beliefwire.coordinator.engines.remote import RemoteHosts
            from beliefwire.protocol.keys import read_keys

            wait_s, credentials = time_option(wait, "--wait"), read_keys(keys, "coordinator")
            # The journal is locked before anything of the run is touched.
            journal = Journal(Path(scenario), header) if header else None
            server = HostServer(bind, port, credentials)
        directory = Directory(Path(scenario), is_resumed=True) if header else Directory(out or api.new_folder(scenario))
        if listen:
            journal = journal or Journal(directory.path, None)
            remote = RemoteHosts(plan, server, hosts, wait_s, journal, credentials.secret, directory.path)
            remote_engine = partial(Processes, hosts=remote)
        before, said = change_times(checked), sys.stderr if estimates == "-" else sys.stdout
        if plan.is_open:
            end = "a signal" if plan.is_endless else "a signal or the end of the input"
            print(f"Running until {end}. Results go to {directory.path}", file=sys.stderr)
        with progress_bar("Learning", is_wanted=not plan.is_open) as show:
            watcher: Watcher = TerminalWatcher(show, checked.replicate, checked.replicates)
            if page:
                page.show(watcher := LiveRun(plan, directory, watcher), browser)
            watcher.estimates = estimates
            result, _ = api.carry_out(plan, engine, directory, watcher, BEGAN_S, remote_engine, pool)
        if journal:
            journal.delete()
        for path in {path for path, _ in before.items() ^ change_times(checked).items()}:
            hint = "To take readings as they are added, set observations.follow = true"
            print(f"note: {path} has changed since it was read. {hint}.", file=sys.stderr)
        print(result.verdict, file=sys.stderr if result.status == "failed" else said, flush=True)
        if result.how_to_debug:
            print(result.how_to_debug, file=sys.stderr)
        if page and result.status != "interrupted":
            page.replay(result)
        reported = report and result.status in COMPLETE
        print(f"Results: {result.report() if reported else result.path}", file=said, flush=True)
        if page and result.status != "interrupted":
            page.linger()
    raise Exit(result.exit_status)


def replay(directory: RunArgument, page_address: PageAddress = LOOPBACK, browser: Browser = True) -> None:
    """Show a finished run in the dashboard, with a time slider."""
    from beliefwire.dashboard.replay import Replay
    from beliefwire.dashboard.server import Server
    from beliefwire.result import Result

    view = Replay(Result(directory))
    with Server(page_address) as page, suppress(KeyboardInterrupt):
        page.show(view, browser)
        print("Press Ctrl-C to stop.", file=sys.stderr)
        Event().wait()
