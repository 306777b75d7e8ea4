"""Runs every replicate of a plan on an engine, and sees that the results are stored whatever happens."""

import json
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

from threadpoolctl import threadpool_limits

from beliefwire.coordinator.engines.engine import Engine, find_engine
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.plan.building import plan_replicate
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording import provenance
from beliefwire.coordinator.recording.directory import Directory, Store, to_json
from beliefwire.coordinator.recording.recorder import FLUSH_S, Recorder
from beliefwire.coordinator.recording.summary import combine, describe_plan, summarise
from beliefwire.coordinator.recording.verdict import verdict
from beliefwire.protocol.errors import InputError, RunError


def execute(
    plan: Plan,
    engine_name: str,
    store: Store,
    watcher: Watcher,
    began_s: float | None = None,
    make_engine: Callable[[Recorder, Watcher], Engine] | None = None,
) -> tuple[dict[str, Any], BaseException | None]:
    """The summary, and the exception behind a failure. `began_s` is when the command started."""
    began_s, make_engine = began_s or monotonic(), make_engine or find_engine(engine_name)
    directory = store if isinstance(store, Directory) else None
    replicates: list[dict[str, Any]] = []
    failures: list[Exception] = []
    startup_s, flushed_s = 0.0, monotonic()
    with _stopping_gently(watcher), threadpool_limits(1):  # BLAS threads only get in the way of products this thin.
        if directory:
            provenance.write_scenario(plan, directory)
            directory.write_text("summary.json", to_json(describe_plan(plan, engine_name), indent=1))
        for replicate in plan.replicates:
            with _noting(failures):
                engine = make_engine(Recorder(plan_replicate(plan, replicate), store), watcher)
            if failures:
                break
            with _noting(failures):
                engine.run()
            outcome, recorder = engine.outcome(), engine.recorder
            failures += [RunError(outcome.failure)] * bool(outcome.failure)
            startup_s = startup_s or outcome.started_s - began_s
            with _noting(failures):
                recorder.finish(outcome, str(failures[0]) if failures else "")
                if monotonic() > flushed_s + FLUSH_S:
                    flushed_s = monotonic()
                    store.flush()
            outcome.status = "failed" if failures else outcome.status
            replicates.append(summarise(recorder, outcome, list_agents=bool(directory) and not replicates))
            watcher.progress(replicate, 1.0)
            if failures or watcher.interrupted:
                break
        with _noting(failures):
            store.flush()
        summary = combine(plan, engine_name, replicates, startup_s, str(failures[0]) if failures else None)
        summary["verdict"] = verdict(summary)
        if directory:
            with suppress(*[RunError] * bool(failures)):  # The first failure is the one to tell.
                _write_summary(directory, summary)
    return summary, (failures[0].__cause__ or failures[0]) if failures else None


@contextmanager
def _noting(failures: list[Exception]) -> Iterator[None]:
    """The one path for whatever stops a run, on any engine: an agent's error, a full disk or a refused replicate."""
    try:
        yield
    except (RunError, InputError) as error:
        failures.append(error)
    except OSError as error:
        failures.append(RunError(f"{error.strerror}: {error.filename}" if error.filename else str(error)))


def _write_summary(directory: Directory, summary: dict[str, Any]) -> None:
    """With the agents last and one to a line, which stays readable and is much faster than indenting them."""
    head = to_json({key: value for key, value in summary.items() if key != "agents"}, indent=1)
    agents = ",\n".join(f"  {json.dumps(name)}: {json.dumps(agent)}" for name, agent in summary["agents"].items())
    directory.write_text("summary.json", f'{head[:-2]},\n "agents": {{\n{agents}\n }}\n}}\n')


@contextmanager
def _stopping_gently(watcher: Watcher) -> Iterator[None]:
    """Ctrl-C or SIGTERM asks the engine to stop, so that agents are reaped and results written. A third one insists."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []

    def ask(number: int, _: object) -> None:
        watcher.interrupted = True
        received.append(number)
        if len(received) > 2:
            raise KeyboardInterrupt

    earlier = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
