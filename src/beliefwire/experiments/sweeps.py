"""Many settings of a scenario, run in parallel and gathered in one table. A finished setting is never run again."""

import json
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from hashlib import sha256
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from beliefwire.analysis.export import write_csv
from beliefwire.coordinator.engines.engine import check_engine, find_engine
from beliefwire.coordinator.engines.runner import execute
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.recording.directory import Store, concatenate, refuse_if_used, replacing
from beliefwire.coordinator.scenario import Scenario, limits
from beliefwire.coordinator.scenario.bundle import bundle
from beliefwire.coordinator.scenario.loading import for_other_processes, load_scenario
from beliefwire.coordinator.scenario.versioned import read_versioned
from beliefwire.protocol.errors import InputError, RunError
from beliefwire.streams import guard_streams

FORMAT = 1
MOST_SETTINGS = 100_000


class Setting(NamedTuple):
    labels: dict[str, Any]
    scenario: Scenario
    keeps_beliefs: bool = False

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.labels.items())


def combinations(source: Any, values: Mapping[str, Sequence[Any]], fixed: Mapping[str, Any] = {}) -> list[Setting]:
    if not values or not all(pd.api.types.is_list_like(options) and len(options) for options in values.values()):
        raise InputError("A sweep needs at least one key, and a list of values for each, as in graph.n=10,100.")
    limits.within(prod(map(len, values.values())), MOST_SETTINGS, "The number of settings")
    values = {key: [fixed[key]] if key in fixed else options for key, options in values.items()}
    choices = [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]
    return [Setting(choice, load_scenario(source, {**fixed, **choice})) for choice in choices]


class Sweep:
    def __init__(self, settings: list[Setting], engine: str | None, folder: Path | None, name: str = "sweep") -> None:
        """Without an engine, a setting runs on `array` if it can, or else on `simulated`."""
        self.settings = settings = [s._replace(scenario=for_other_processes(s.scenario)) for s in settings]
        fingerprint = _fingerprint(settings, engine)
        self.folder = folder or Path("runs", f"{name}-{fingerprint[:10]}")
        manifest = self.folder / "sweep.json"
        if not manifest.exists():
            refuse_if_used(self.folder)
        elif read_versioned(manifest, FORMAT, fingerprint=str)["fingerprint"] != fingerprint:
            raise InputError(f"{self.folder} holds another sweep, or this one with other files. Choose another --out.")
        self._left = {
            n: _choose_engine(s, engine) for n, s in enumerate(settings) if not self._part(n, "final").exists()
        }
        with replacing(manifest) as path:
            labels = [setting.labels for setting in settings]
            path.write_text(json.dumps({"format": FORMAT, "fingerprint": fingerprint, "settings": labels}, default=str))

    def _part(self, number: int, table: str) -> Path:
        return self.folder / "settings" / f"{number:06}-{table}.parquet"

    def run(
        self, workers: int | None = None, scheduler: str | None = None, progress: Callable[[float], None] | None = None
    ) -> pd.DataFrame:
        """Returns the table of final metrics, having written it and the curves."""
        failures = []
        with _executor(workers, scheduler, self._left) as executor:
            futures = {}
            for number, engine in self._left.items():
                setting = self.settings[number]
                table, files = bundle(setting.scenario.as_table()) if scheduler else (setting.scenario.as_table(), {})
                contents = {name: path.read_bytes() for name, path in files.items()}
                futures[executor.submit(run_setting, table, contents, engine, setting.keeps_beliefs)] = number
            for done, future in enumerate(as_completed(futures), len(self.settings) - len(futures) + 1):
                number = futures.pop(future)
                try:
                    tables = future.result()
                except Exception as error:  # the other settings are still worth having
                    failures.append(f"{self.settings[number]}: {error}")
                    continue
                for name, frame in tables.items():
                    with replacing(self._part(number, name)) as path:
                        frame.to_parquet(path)
                if progress:
                    progress(done / len(self.settings))
        if failures:
            raise RunError(f"{len(failures)} setting(s) failed, and the rest are kept in {self.folder}. {failures[0]}")
        final = self.table("final")
        write_csv(final, self.folder / "sweep.csv")
        for name, frame in {
            "sweep": final,
            "curves": self.table("metrics"),
            "communities": self.table("communities"),
        }.items():
            if not frame.empty:
                with replacing(self.folder / f"{name}.parquet") as path:
                    frame.to_parquet(path)
        return final

    def table(self, name: str) -> pd.DataFrame:
        """Every setting's rows, with the swept keys as the first columns."""
        labels = pd.DataFrame([setting.labels for setting in self.settings])
        for key in labels.columns[labels.dtypes == "object"]:
            labels[key] = labels[key].map(lambda value: getattr(value, "__name__", None) or str(value))
        parts = {n: pd.read_parquet(path) for n in range(len(labels)) if (path := self._part(n, name)).exists()}
        if not parts:
            return pd.DataFrame()
        rows = pd.concat(parts).droplevel(1)
        return labels.drop(columns=rows.columns, errors="ignore").join(rows, how="inner").reset_index(drop=True)


def run_setting(
    table: dict[str, Any], files: dict[str, bytes], engine: str, keeps_beliefs: bool
) -> dict[str, pd.DataFrame]:
    """On a worker. "final" comes last, since its file is the mark of a finished setting."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        store = Store(keeps_beliefs)
        summary, _ = execute(
            make_plan(Scenario.model_validate(table, context=Path(folder).joinpath)), engine, store, Watcher()
        )
    if summary["status"] not in ("finished", "degraded"):
        raise RunError(summary["failure"] or "it was interrupted")
    tables = {name: _frame(concatenate(batches)) for name, batches in store.batches.items()}
    tables["metrics"] = tables["metrics"].drop(columns="time_s")  # so that a sweep repeats exactly
    replicates = summary.get("replicates", [summary])
    final = tables["metrics"].drop_duplicates("replicate", keep="last").assign(status=[r["status"] for r in replicates])
    if summary["faults"]:
        final["recovery"] = pd.array([replicate["metrics"]["recovery"] for replicate in replicates], dtype=float)
    if summary["expectations"]:
        final["expectations_met"] = all(expectation["met"] for expectation in summary["expectations"])
    return {**tables, "final": final}


def _frame(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({name: values if values.ndim == 1 else list(values) for name, values in columns.items()})


def _choose_engine(setting: Setting, engine: str | None) -> str:
    """It also meets, before anything runs, whatever would refuse the setting."""
    try:
        plan = make_plan(setting.scenario)
        engine = engine or ("simulated" if find_engine("array").objection(plan) else "array")
        check_engine(plan, engine)
    except InputError as error:
        raise InputError(f"With {setting}: {error}") from None
    return engine


def _fingerprint(settings: list[Setting], engine: str | None) -> str:
    digest, files = sha256(str(engine).encode()), set[Path]()
    for setting in settings:
        table, sources = bundle(setting.scenario.as_table())
        digest.update(
            json.dumps(table, sort_keys=True, default=lambda value: sha256(_contents(value)).hexdigest()).encode()
        )
        files.update(sources.values())
    for path in sorted(files):
        digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()


def _contents(value: Any) -> bytes:
    """Of a DataFrame or a graph."""
    if hasattr(value, "columns"):
        return repr(list(value.columns)).encode() + pd.util.hash_pandas_object(value).to_numpy().tobytes()
    return repr((value.is_directed(), list(value.nodes(data=True)), list(value.edges(data=True)))).encode()


@contextmanager
def _executor(workers: int | None, scheduler: str | None, tasks: dict[int, str]) -> Iterator[Executor]:
    if scheduler:
        try:
            from distributed import Client

            client = Client(scheduler, timeout=10)
        except ImportError:
            raise InputError('--scheduler needs Dask: pip install "beliefwire[dask]".') from None
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
        with client:
            yield client.get_executor(pure=False)
        return
    # Unlike the standard library's pool, loky does not run the user's script again in each worker.
    from loky import ProcessPoolExecutor, cpu_count

    count = workers or (1 if "processes" in tasks.values() else cpu_count())
    pool = ProcessPoolExecutor(max(1, min(count, len(tasks))), initializer=_follow_parent, initargs=(os.getpid(),))
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _follow_parent(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and exits if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    guard_streams()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
