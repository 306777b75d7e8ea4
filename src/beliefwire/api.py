"""The Python API. The command line is built on the same steps."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefwire.agent.host.estimates import check_writable
from beliefwire.coordinator.engines.engine import Engine, check_engine, find_engine
from beliefwire.coordinator.engines.pools import Pool
from beliefwire.coordinator.engines.runner import execute
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.judging.reading import COMPLETE
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.directory import Directory, refuse_if_used, to_json
from beliefwire.coordinator.scenario import Scenario
from beliefwire.coordinator.scenario.bundle import change_times
from beliefwire.coordinator.scenario.loading import for_other_processes, load_scenario
from beliefwire.protocol.errors import InputError, RunError
from beliefwire.result import Result, SweepResult

if TYPE_CHECKING:
    import pandas as pd

    from beliefwire.debugging.findings import Findings
    from beliefwire.experiments.hunting.findings import HuntFindings

Source = str | Path | Mapping[str, Any] | Scenario


def scenario(source: Source | None = None, /, set: Mapping[str, Any] | None = None, **sections: Any) -> Scenario:
    """A checked scenario, from a file, a shipped name or a table, and from keywords named as its keys are.

    `graph` may be a networkx graph, `observations` a DataFrame or an iterator of live readings, and `rule` a name or a
    class. To add options, put these under "file" or "name" in a dict. `set` has dotted keys, as --set does.
    """
    changes: dict[str, Any] = {}
    for name, value in sections.items():
        if name in ("graph", "observations") and not isinstance(value, Mapping):
            value = {"file": value}
        changes[name] = {"name": value} if name == "rule" and not isinstance(value, Mapping) else value
    return load_scenario({} if source is None else source, {**changes, **(set or {})})


def run(
    source: Source,
    /,
    engine: str = "processes",
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    estimates: str | Path | None = None,
) -> Result:
    """Run a scenario, and store it in `out`, which is by default a new folder under runs/.

    `array` and `simulated` spread replicates over `workers` processes (by default all cores), or a Dask `scheduler`.
    On `processes`, each new estimate is appended to the file `estimates` as a line of JSON.

    Raises InputError before anything starts, RunError if the run fails, and KeyboardInterrupt once an interrupted run
    is stored. A degraded run or a failed expectation is told by the result's `status` and `exit_status`.
    """
    plan = prepare(checked := load_scenario(source, set or {}), engine, out, estimates=str(estimates or ""))
    watcher = Watcher()
    watcher.estimates = str(estimates or "")
    with spreading(checked, engine, workers, scheduler) as pool:
        result, cause = carry_out(plan, engine, Directory(Path(out or new_folder(source))), watcher, workers=pool)
    if result.status == "failed":
        message = f"{result.summary['failure']} (what was recorded is in {result.path})\n{result.how_to_debug}"
        raise RunError(message.strip()) from cause
    if result.status == "interrupted":
        raise KeyboardInterrupt(f"what was recorded is in {result.path}")
    return result


def load(path: str | Path) -> Result:
    """Open a run directory."""
    return Result(Path(path))


def load_sweep(path: str | Path) -> SweepResult:
    """Open a sweep's folder."""
    return SweepResult(Path(path))


def debug(
    path: str | Path,
    /,
    agent: str | None = None,
    round: int | None = None,
    out: str | Path | None = None,
    stored: bool = False,
    rule: type | None = None,
) -> "Findings":
    """Replay the agents of a run made with `record.trace`, or just one, and check them against the recording.

    With `agent` and `round` it stops in pdb just before that update. `out` gets a replay that matches, as a run
    directory. `stored` runs the directory's copy of your code and not the original, and `rule` another class.
    """
    from beliefwire.debugging.rewriting import Rewriting
    from beliefwire.debugging.session import Session

    if round is not None and agent is None:
        raise InputError("--round goes with --agent.")
    session = Session(Path(path), None if agent is None else str(agent), stored, rule)
    if not out:
        return session.replay(round, keeps_reports=False)
    if agent is not None or not (session.run and session.run.summary["agents"]):
        raise InputError("--out needs every agent, and a run directory with its summary. Leave out --agent.")
    refuse_if_used(Path(out))
    findings, summary = session.replay(None, keeps_reports=True), session.run.summary
    if findings.matches:
        plan = make_plan(load_scenario(session.run.path, session.code.changes))
        engine = partial(Rewriting, run=session.run, lives=session.lives)
        findings.result, _ = carry_out(plan, summary["engine"], Directory(Path(out)), Watcher(), engine=engine)
    return findings


def inspect(source: Source, /, set: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What a scenario's graph and data hold, what theory predicts, and what a run would need."""
    from beliefwire.analysis.inspection import inspect_scenario

    return inspect_scenario(load_scenario(source, set or {}))


def sweep(
    source: Source,
    values: Mapping[str, Iterable[Any]],
    /,
    engine: str | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> "pd.DataFrame":
    """Run every combination of the values of some dotted keys. Returns a row for each setting and replicate."""
    from beliefwire.experiments.sweeps import Sweep, combinations

    return Sweep(combinations(source, values), engine, Path(out) if out else None).run(workers, scheduler)


def hunt(
    source: Source,
    /,
    budget: str = "60s",
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> "HuntFindings":
    """Search for faults under which a scenario misses its expectations, raises or hangs, and shrink what is found.

    In a test: `assert findings.held, findings.verdict`. A find is written to `out`, if that is given. Raises InputError
    if the scenario fails without faults or has nothing to check, and KeyboardInterrupt once the best find is stored.
    """
    from beliefwire.experiments.hunting.hunt import run_hunt

    findings = run_hunt(load_scenario(source, set or {}), budget, Path(out) if out else None, overwrite, workers)
    if findings.interrupted:
        raise KeyboardInterrupt(findings.verdict)
    return findings


def prepare(checked: Scenario, engine: str, out: str | Path | None, remote: bool = False, estimates: str = "") -> Plan:
    """Everything that can refuse a run."""
    starts_processes = find_engine(engine).starts_processes
    if estimates and (not starts_processes or checked.replicates > 1):
        raise InputError("--estimates follows one replicate, on the processes engine.")
    if estimates:
        check_writable(estimates)
    if out:
        refuse_if_used(Path(out))
    before = change_times(checked)
    plan = make_plan(for_other_processes(checked) if starts_processes else checked)
    for path, _ in before.items() ^ change_times(checked).items():
        raise InputError(f"{path} changed while it was being read, so the run could not keep what it used. Use a copy.")
    check_engine(plan, engine, remote)
    return plan


def spreading(
    checked: Scenario, engine: str, workers: int | None, scheduler: str | None
) -> AbstractContextManager[int | Pool | None]:
    """What runs the replicates: a cluster's pool, or the number of this machine's workers."""
    if workers is not None and workers < 1:
        raise InputError("workers: it must be 1 or more.")
    if not scheduler:
        return nullcontext(workers)
    from beliefwire.experiments.cluster import cluster_pool

    return cluster_pool(checked, engine, scheduler)


def carry_out(
    plan: Plan,
    engine_name: str,
    directory: Directory,
    watcher: Watcher,
    began_s: float | None = None,
    engine: Callable[..., Engine] | None = None,
    workers: int | Pool | None = None,
) -> tuple[Result, BaseException | None]:
    @cache
    def predictions() -> str:
        from beliefwire.analysis.theory.predictions import predict

        return to_json(predict(plan))

    summary, cause = execute(plan, engine_name, directory, watcher, began_s, engine, workers, predictions)
    if summary["status"] in COMPLETE:
        directory.write_text("predictions.json", predictions())
    return Result(directory.path, summary), cause


def new_folder(source: object) -> Path:
    """A name under runs/ that no other run has, even one that starts in the same second."""
    name = Path(source).stem if isinstance(source, str | Path) else "run"
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for number in count(1):
        path = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError:
            pass  # Directory will say what is wrong
        break
    return path
