"""The replicates of one run, on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from beliefwire import __version__
from beliefwire.coordinator.engines.batches import Harvest, run_batch
from beliefwire.coordinator.engines.engine import find_engine
from beliefwire.coordinator.engines.pools import Pool, dask_executor
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.scenario import Scenario
from beliefwire.coordinator.scenario.loading import for_other_processes
from beliefwire.experiments.sweep_inputs import Inputs, Task, check_release
from beliefwire.protocol.errors import InputError


@contextmanager
def cluster_pool(scenario: Scenario, engine: str, scheduler: str) -> Iterator[Pool]:
    if find_engine(engine).starts_processes:
        raise InputError("--scheduler spreads replicates, on --engine array or simulated.")
    task = Inputs([for_other_processes(scenario, True)]).task(0, shares_disk=False)
    with dask_executor(scheduler) as (executor, threads):
        yield Pool(lambda replicates: executor.submit(_run, task, engine, __version__, replicates), threads)


def _run(task: Task, engine: str, release: str, replicates: range) -> Harvest:
    check_release(release)
    with task.opened() as scenario, threadpool_limits(1):
        return run_batch(make_plan(scenario), engine, True, replicates)
