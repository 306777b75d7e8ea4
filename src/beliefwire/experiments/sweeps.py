"""Many settings of a scenario, run in parallel and gathered in one table. A finished setting is never run again."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow.parquet as pq

from beliefwire import __version__
from beliefwire.agent import plugins
from beliefwire.analysis.export import write_csv
from beliefwire.analysis.stored_sweep import FORMAT
from beliefwire.coordinator.engines import pools
from beliefwire.coordinator.engines.engine import check_engine, find_engine
from beliefwire.coordinator.engines.runner import execute
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.judging.reading import COMPLETE
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.recording.directory import Store, concatenate, refuse_if_used, replacing
from beliefwire.coordinator.scenario import Scenario, limits
from beliefwire.coordinator.scenario.loading import for_other_processes, load_scenario
from beliefwire.coordinator.scenario.versioned import read_versioned
from beliefwire.experiments.sweep_inputs import Inputs, Task, check_release
from beliefwire.experiments.sweep_values import MOST_SETTINGS
from beliefwire.protocol.errors import InputError, RunError
from beliefwire.streams import guard_streams

LIBRARIES = ("networkx", "numpy", "scipy")  # Their releases may draw other numbers from a seed.


class Setting(NamedTuple):
    labels: dict[str, Any]
    scenario: Scenario
    keeps_beliefs: bool = False

    @property
    def shown(self) -> dict[str, Any]:
        """The labels as a table can hold them."""
        return {key: _label(value) for key, value in self.labels.items()}

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.shown.items())


def _label(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, int | float | str | None):
        return value
    if isinstance(value, partial):
        given = [*map(str, value.args), *(f"{key}={item}" for key, item in value.keywords.items())]
        return f"{plugins.name_of(value)}({', '.join(given)})"
    return plugins.name_of(value) if callable(value) else str(value)


def _listed(key: str, options: Iterable[Any]) -> list[Any]:
    """An endless iterator is cut off just past the limit, which then refuses it."""
    listed = list(islice(options, MOST_SETTINGS + 1)) if pd.api.types.is_list_like(options) else []
    code = {id(option): _label(option) for option in listed if callable(option)}
    if len(set(code.values())) < len(code):
        raise InputError(f"{key}: two of the values have the same name, so the table could not tell them apart.")
    return listed


def combinations(source: Any, swept: Mapping[str, Iterable[Any]], fixed: Mapping[str, Any] = {}) -> list[Setting]:
    values = {key: _listed(key, options) for key, options in swept.items()}
    if not values or not all(values.values()):
        raise InputError("A sweep needs at least one key, and a list of values for each, as in graph.n=10,100.")
    limits.within(prod(map(len, values.values())), MOST_SETTINGS, "The number of settings")
    values = {key: [fixed[key]] if key in fixed else options for key, options in values.items()}
    choices = [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]
    return [Setting(choice, load_scenario(source, {**fixed, **choice})) for choice in choices]


class Sweep:
    def __init__(self, settings: list[Setting], engine: str | None, folder: Path | None, name: str = "sweep") -> None:
        """Without an engine, a setting runs on `array` if it can, or else on `simulated`."""
        self.settings = settings = [_checked(setting, engine) for setting in settings]
        self._inputs = Inputs([setting.scenario for setting in settings])
        labels = [setting.shown for setting in settings]
        facts = [FORMAT, __version__, *map(version, LIBRARIES), engine, labels, [s.keeps_beliefs for s in settings]]
        fingerprint = sha256(json.dumps([facts, self._inputs.digests()]).encode()).hexdigest()
        self.folder = folder or Path("runs", f"{name}-{fingerprint[:10]}")
        self._refuse_another(fingerprint)
        finished = self._finished()
        self._left = {n: _choose_engine(s, engine) for n, s in enumerate(settings) if n not in finished}
        with replacing(self.folder / "sweep.json") as path:
            manifest = {"format": FORMAT, "release": __version__, "fingerprint": fingerprint, "settings": labels}
            path.write_text(json.dumps(manifest))
        self._inputs.keep(self.folder / "inputs")

    def _refuse_another(self, fingerprint: str) -> None:
        if not (self.folder / "sweep.json").exists():
            return refuse_if_used(self.folder)
        stored = read_versioned(self.folder / "sweep.json", FORMAT, fingerprint=str)
        if (release := stored.get("release", "0.2.0 or earlier")) != __version__:
            raise InputError(
                f"{self.folder} was made by beliefwire {release}, whose numbers may differ. Choose another --out."
            )
        if stored["fingerprint"] != fingerprint:
            raise InputError(
                f"{self.folder} holds another sweep, or this one with other data, code or libraries. "
                "Choose another --out."
            )

    def _finished(self) -> set[int]:
        """The settings whose files are all whole. A power cut can leave one empty."""
        finished, damaged = set(), set()
        for path in self.folder.glob(f"settings/{'[0-9]' * 6}-*.parquet"):
            try:
                pq.read_metadata(path)
            except (OSError, ValueError):
                damaged.add(int(path.name[:6]))
            if path.stem.endswith("-final"):
                finished.add(int(path.name[:6]))
        return finished - damaged

    def _part(self, number: int, table: str) -> Path:
        return self.folder / "settings" / f"{number:06}-{table}.parquet"

    def run(
        self, workers: int | None = None, scheduler: str | None = None, progress: Callable[[float], None] | None = None
    ) -> pd.DataFrame:
        """Returns the table of final metrics, having written it and the curves."""
        failures, tasks = [], max(1, len(self._left))
        workers = workers or (1 if "processes" in self._left.values() else pools.cores())
        with _executor(min(workers, tasks), scheduler) as executor:
            futures = {}
            for number, engine in self._left.items():
                self._part(number, "final").unlink(missing_ok=True)
                task = self._inputs.task(number, shares_disk=not scheduler)
                arguments = task, engine, self.settings[number].keeps_beliefs, __version__
                futures[executor.submit(run_setting, *arguments)] = number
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
        final = self.table("final")
        if not final.empty:
            write_csv(final, self.folder / "sweep.csv")
        for name, frame in {
            "sweep": final,
            "curves": self.table("metrics"),
            **{name: self.table(name) for name in ("communities", "errors", "network_errors")},
        }.items():
            if not frame.empty:
                with replacing(self.folder / f"{name}.parquet") as path:
                    frame.to_parquet(path)
        if failures:
            raise RunError(f"{len(failures)} setting(s) failed, and the rest are kept in {self.folder}. {failures[0]}")
        final.attrs["path"] = str(self.folder)
        return final

    def table(self, name: str) -> pd.DataFrame:
        """Every setting's rows, with the swept keys as the first columns."""
        labels = pd.DataFrame([setting.shown for setting in self.settings])
        for key in labels.columns[labels.dtypes == "object"]:
            labels[key] = labels[key].map(str)
        finished = (n for n in range(len(labels)) if self._part(n, "final").exists())
        parts = {n: pd.read_parquet(path) for n in finished if (path := self._part(n, name)).exists()}
        if not parts:
            return pd.DataFrame()
        rows = pd.concat(parts).droplevel(1)
        return labels.drop(columns=rows.columns, errors="ignore").join(rows, how="inner").reset_index(drop=True)


def run_setting(task: Task, engine: str, keeps_beliefs: bool, release: str) -> dict[str, pd.DataFrame]:
    """On a worker. "final" comes last, since its file is the mark of a finished setting."""
    check_release(release)
    store = Store(keeps_beliefs)
    with task.opened() as scenario:
        summary, _ = execute(make_plan(scenario), engine, store, Watcher(), workers=1)
    if summary["status"] not in COMPLETE:
        raise RunError(summary["failure"] or "it was interrupted")
    tables = {name: _frame(concatenate(batches)) for name, batches in store.batches.items()}
    tables["metrics"] = tables["metrics"].drop(columns="time_s")  # so that a sweep repeats exactly
    final = tables.pop("replicates").drop(columns=["recovery_rounds", *["recovery"] * (not summary["faults"])])
    if summary["expectations"]:
        final["expectations_met"] = all(expectation["met"] for expectation in summary["expectations"])
    return {**tables, "final": final}


def _frame(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({name: values if values.ndim == 1 else list(values) for name, values in columns.items()})


@contextmanager
def _naming(setting: Setting) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"With {setting}: {error}") from None


def _checked(setting: Setting, engine: str | None) -> Setting:
    """Workers unpack code that has no file. Agents in processes of their own never unpickle anything."""
    with _naming(setting):
        by_value = not (engine and find_engine(engine).starts_processes)
        return setting._replace(scenario=for_other_processes(setting.scenario, by_value))


def _choose_engine(setting: Setting, engine: str | None) -> str:
    """It also meets, before anything runs, whatever would refuse the setting."""
    with _naming(setting):
        plan = make_plan(setting.scenario)
        engine = engine or ("simulated" if find_engine("array").objection(plan) else "array")
        check_engine(plan, engine)
    return engine


@contextmanager
def _executor(workers: int, scheduler: str | None) -> Iterator[Executor]:
    if scheduler:
        with pools.dask_executor(scheduler) as (executor, _):
            yield executor
    else:
        with pools.local_executor(workers, guard_streams) as executor:
            yield executor
