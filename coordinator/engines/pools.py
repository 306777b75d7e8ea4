"""Workers for batches of replicates and for a sweep's settings: this machine's cores, or a Dask cluster."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from beliefwire.protocol.errors import InputError

REUSED_BYTES = 31 << 20

_inherited: Callable[[range], Any]  # in a forked worker


class Pool(NamedTuple):
    submit: Callable[[range], Future[Any]]
    workers: int


def cores() -> int:
    """Those that this process may use, within any container's quota."""
    from loky import cpu_count

    return int(cpu_count())


def can_fork() -> bool:
    """The system's libraries do not survive a fork on macOS, and a worker of any pool leaves the other cores alone."""
    return sys.platform == "linux" and multiprocessing.parent_process() is None


@contextmanager
def forked(job: Callable[[range], Any], workers: int) -> Iterator[Pool]:
    """A fork starts at once, and has the plan and any code from a notebook without their being sent."""
    with local_executor(workers, _inherit, job, context=multiprocessing.get_context("fork")) as executor:
        yield Pool(lambda replicates: executor.submit(_run_inherited, replicates), workers)


def _inherit(job: Callable[[range], Any]) -> None:
    global _inherited
    _inherited = job
    gc.freeze()  # A collection would copy every page that the worker shares with its parent.
    # Once glibc has freed a block this large, it reuses smaller ones, and does not fault their pages in each time.
    np.empty(REUSED_BYTES, np.uint8)
    np.random.seed()  # Users' code that draws from numpy's global state must not draw the same in every worker.


def _run_inherited(replicates: range) -> Any:
    return _inherited(replicates)


@contextmanager
def local_executor(
    workers: int, prepare: Callable[..., Any], *arguments: Any, context: Any = None
) -> Iterator[Executor]:
    # Unlike the standard library's pool, loky does not run the user's script again in each worker.
    from loky import ProcessPoolExecutor

    start = os.getpid(), prepare, *arguments
    executor = ProcessPoolExecutor(workers, context=context, initializer=follow_parent, initargs=start)
    try:
        yield executor
    finally:
        executor.shutdown(kill_workers=True)


def follow_parent(parent: int, prepare: Callable[..., Any], *arguments: Any) -> None:
    """A worker leaves Ctrl-C to its parent, and exits if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    prepare(*arguments)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def dask_executor(scheduler: str) -> Iterator[tuple[Executor, int]]:
    """With the number of the cluster's threads."""
    try:
        from distributed import Client

        client = Client(scheduler, timeout=10)
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "beliefwire[dask]".') from None
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
