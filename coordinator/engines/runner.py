"""Runs every replicate of a plan on an engine, and sees that the results are stored whatever happens."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from itertools import islice
from time import monotonic
from typing import Any

from threadpoolctl import threadpool_limits

from beliefwire.coordinator.engines import pools
from beliefwire.coordinator.engines.batches import (
    Batches,
    Harvest,
    MakeEngine,
    kept_values,
    run_batch,
    split_into_batches,
)
from beliefwire.coordinator.engines.engine import find_engine
from beliefwire.coordinator.engines.pools import Pool
from beliefwire.coordinator.engines.watcher import LOOK_S, Watcher
from beliefwire.coordinator.judging.summary import combine, describe_plan, write_summary
from beliefwire.coordinator.judging.verdict import verdict
from beliefwire.coordinator.plan.memory import free_memory_bytes
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording import provenance
from beliefwire.coordinator.recording.directory import Directory, Store, to_json
from beliefwire.protocol.errors import RunError

BATCHES_AHEAD = 8  # for each worker
WORKER_BYTES = 256 << 20  # beside what one replicate needs
FORKED_WORK = {"array": 500_000, "simulated": 10_000}  # the agent-rounds past which workers are worth their start


def execute(
    plan: Plan,
    engine_name: str,
    store: Store,
    watcher: Watcher,
    began_s: float | None = None,
    make_engine: MakeEngine | None = None,
    workers: int | Pool | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> tuple[dict[str, Any], BaseException | None]:
    """The summary, and the exception behind a failure. `began_s` is when the command started.

    If workers run the replicates, this process calls `meanwhile` once it has nothing else to do.
    """
    began_s, make_engine = began_s or monotonic(), make_engine or find_engine(engine_name)
    directory, here = store if isinstance(store, Directory) else None, Batches(plan, make_engine, store, watcher)
    harvest, failures, batches = here.harvest, here.harvest.failures, split_into_batches(plan, make_engine)
    with (
        _stopping_gently(watcher, plan.is_open),
        threadpool_limits(1),
    ):  # BLAS threads only get in the way of products this thin.
        if directory:
            directory.merges_parts = plan.is_open
            if not directory.is_resumed:
                provenance.write_scenario(plan, directory)
            directory.write_text("summary.json", to_json(describe_plan(plan, engine_name), indent=1))
        began_batches_s = monotonic()
        with harvest.noting(), _pool(plan, engine_name, store, workers, len(batches)) as pool:
            if pool:
                _spread(here, plan.replicates[0], batches, pool, meanwhile)
            else:
                for replicates in (plan.replicates[:1], *batches):
                    here.run(replicates)
        if directory and plan.is_open and here.first.get("rounds"):
            with harvest.noting():
                provenance.set_rounds(directory, here.first["rounds"])
        started_s = began_batches_s if len(plan.replicates) > 1 and engine_name in FORKED_WORK else here.started_s
        timing = {"startup_s": started_s - began_s, "run_s": monotonic() - started_s}
        with harvest.noting():
            for name, table in harvest.totals.tables().items():
                store.append(name, table)
            store.flush()
        summary = combine(plan, engine_name, here.first, harvest.totals, timing, str(failures[0]) if failures else None)
        summary["verdict"] = verdict(summary)
        if directory:
            with suppress(*[RunError] * bool(failures)):  # The first failure is the one to tell.
                write_summary(directory, summary)
    return summary, (failures[0].__cause__ or failures[0]) if failures else None


def _pool(
    plan: Plan, engine: str, store: Store, workers: int | Pool | None, batches: int
) -> AbstractContextManager[Pool | None]:
    """`processes` has a use for every core already."""
    if isinstance(workers, Pool):
        return nullcontext(workers)
    if not (batches and engine in FORKED_WORK and pools.can_fork()):
        return nullcontext()
    if workers is None:
        if len(plan.replicates) * plan.network.size * plan.rounds < FORKED_WORK[engine] and len(plan.replicates) < 100:
            return nullcontext()
        each_bytes = find_engine(engine).needs(plan).memory_bytes + WORKER_BYTES
        each_bytes += 32 * kept_values(plan) * BATCHES_AHEAD  # Its results wait in memory for their turn.
        workers = min(pools.cores(), free_memory_bytes(in_this_process=False) // each_bytes - 1)
    if workers < 2:
        return nullcontext()
    for module in ("scipy.sparse", "scipy.special"):  # Otherwise each worker would import them.
        import_module(module)
    return pools.forked(partial(run_batch, plan, engine, store.keeps_beliefs), min(workers, batches))


def _spread(here: Batches, first: int, batches: list[range], pool: Pool, meanwhile: Callable[[], object]) -> None:
    """The first replicate runs in this process, whose watcher and store can follow it. Batches are taken in order."""
    waiting, pending = iter(batches), deque[tuple[range, Future[Harvest]]]()

    def submit(most: int) -> None:
        with _blaming_workers():
            pending.extend((batch, pool.submit(batch)) for batch in islice(waiting, most - len(pending)))

    is_long = len(batches) < 2 or len(batches[-1]) == len(batches[-2]) == 1  # The first then needs a core too.
    submit(max(1, pool.workers - 1) if is_long else BATCHES_AHEAD * pool.workers)
    here.run_alone(first)
    if not here.is_over:
        submit(BATCHES_AHEAD * pool.workers)
        with suppress(Exception):  # The caller meets the error again, once the results are stored.
            meanwhile()
    while pending and not here.is_over:
        submit(BATCHES_AHEAD * pool.workers)
        if wait([pending[0][1]], LOOK_S).done:
            batch, future = pending.popleft()
            with _blaming_workers():
                harvest = future.result()
            here.absorb(harvest, batch)
    for batch, future in pending:
        if future.done() and not (here.harvest.failures or future.exception()):
            here.absorb(future.result(), batch)


@contextmanager
def _blaming_workers() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise RunError(f"a worker failed: {' '.join(str(error).split()).rstrip('.') or repr(error)}") from error


@contextmanager
def _stopping_gently(watcher: Watcher, is_open: bool) -> Iterator[None]:
    """Ctrl-C or SIGTERM asks the engine to stop, so that agents are reaped and results written. A third one insists.

    For a live or endless run, the first is its proper end.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []

    def ask(number: int, _: object) -> None:
        received.append(number)
        watcher.is_stopping, watcher.interrupted = is_open, watcher.interrupted or len(received) > is_open
        if len(received) > 2 + is_open:
            raise KeyboardInterrupt

    earlier = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
