"""Runs every replicate of a plan on an engine, and sees that the results are stored whatever happens."""

import json
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from time import monotonic
from typing import Any

from threadpoolctl import threadpool_limits

from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.plan.building import Plan, make_plan
from beliefwire.coordinator.recording import provenance
from beliefwire.coordinator.recording.directory import Directory, Store, to_json
from beliefwire.coordinator.recording.outcome import Outcome
from beliefwire.coordinator.recording.recorder import FLUSH_S, Recorder
from beliefwire.coordinator.recording.summary import combine, describe_plan, summarise
from beliefwire.coordinator.recording.verdict import verdict
from beliefwire.protocol.errors import InputError, RunError, suggest

ENGINES = ("processes", "simulated", "array")
Engine = Callable[[Recorder, Watcher], Outcome]


def find_engine(name: str) -> Engine:
    if name not in ENGINES:
        raise InputError(f"There is no engine {name!r}. {suggest(name, ENGINES)}")
    return getattr(import_module(f"beliefwire.coordinator.engines.{name}"), f"run_{name}")


def execute(
    plan: Plan,
    engine_name: str,
    store: Store,
    watcher: Watcher,
    began_s: float | None = None,
    engine: Engine | None = None,
) -> tuple[dict[str, Any], BaseException | None]:
    """The summary, and the exception behind a failure in this process. `began_s` is when the command started."""
    began_s, engine = began_s or monotonic(), engine or find_engine(engine_name)
    first, scenario = plan, plan.scenario
    numbers = range(scenario.replicate, scenario.replicate + scenario.replicates)
    replicates: list[dict[str, Any]] = []
    directory = store if isinstance(store, Directory) else None
    startup_s, flushed_s = 0.0, monotonic()
    with _stopping_gently(watcher), threadpool_limits(1):  # BLAS threads only get in the way of products this thin
        if directory:
            provenance.write_scenario(plan, directory)
            directory.write_text("summary.json", to_json(describe_plan(plan, engine_name), indent=1))
        for replicate in numbers:
            plan = first if not replicates else make_plan(scenario, replicate, first)
            recorder = Recorder(plan, store)
            outcome = engine(recorder, watcher)
            startup_s = startup_s or outcome.started_s - began_s
            last = outcome.status in ("failed", "interrupted") or watcher.interrupted
            try:
                recorder.measure()
                if last or replicate == numbers[-1] or monotonic() > flushed_s + FLUSH_S:
                    recorder.flush()
                    flushed_s = monotonic()
            except RunError as error:
                outcome.status, outcome.failure, last = "failed", outcome.failure or str(error), True
            replicates.append(summarise(recorder, outcome, list_agents=bool(directory) and not replicates))
            watcher.progress(replicate, 1.0)
            if last:
                break
        summary = combine(first, engine_name, replicates, startup_s)
        summary["verdict"] = verdict(summary)
        if directory:
            with suppress(*[RunError] * (summary["status"] == "failed")):  # the first failure is the one to tell
                _write_summary(directory, summary)
    return summary, outcome.cause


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
