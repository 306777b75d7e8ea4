"""Compares what replayed agents report with what the run directory recorded."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Belief
from beliefwire.agent.process.trace import Updated
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.coordinator.recording.directory import as_json_value
from beliefwire.debugging.replayer import Difference, Replayed


def in_words(model: Belief, then: Updated, now: Updated) -> str:
    if then.belief == now.belief:
        return "it sends another message"
    both = [np.frombuffer(update.belief)[: model.size] for update in (then, now)]
    if len(both[0]) == len(both[1]):
        for key, (was, is_) in model.keys(np.array(both)).items():
            for part in np.flatnonzero((was != is_) & ~(np.isnan(was) & np.isnan(is_))):
                name = f"{key}[{part}]" if np.ndim(was) else key
                return (
                    f"its belief's {name} was {np.ravel(was)[part].item()!r}, and is now {np.ravel(is_)[part].item()!r}"
                )
    return "its belief differs"


class Comparison:
    def __init__(self, run: StoredRun, model: Belief) -> None:
        self.run, self._model = run, model
        self._rows = {} if run.beliefs.empty else run.beliefs.groupby("agent").indices
        self.beliefs = 0  # that are the same
        self.differences: list[Difference] = []
        self.unexplained: dict[str, int] = {}  # each agent's first recorded round that no trace of it gives

    def add(self, agent: str, lives: list[Replayed]) -> None:
        """After a restart from an older checkpoint a round is done twice, and the recording may hold either."""
        made = self._reported(lives)
        for round_, recorded in self._recorded(agent):
            if any(recorded == {key: belief[key] for key in recorded} for belief in made[round_]):
                self.beliefs += 1
            elif made[round_] and not any(life.gap for life in lives):
                self.differences.append(Difference(round_, agent, "its belief is not the recorded one"))
                return
            else:
                self.unexplained.setdefault(agent, round_)

    def _reported(self, lives: list[Replayed]) -> dict[int, list[dict[str, Any]]]:
        rounds, beliefs, size = list[int](), list[Array](), self._model.size
        for report in (report for life in lives for report in life.reports):
            rounds += [report.rounds, *report.recorded_rounds]
            beliefs.append(np.frombuffer(report.belief)[None])
            if report.recorded_rounds:
                beliefs.append(np.frombuffer(report.snapshots).reshape(len(report.recorded_rounds), -1)[:, :size])
        made = defaultdict(list)
        for round_, belief in zip(rounds, _by_row(self._model.keys(np.vstack(beliefs))) if rounds else (), strict=True):
            made[round_].append(belief)
        return made

    def _recorded(self, agent: str) -> Iterator[tuple[int, dict[str, Any]]]:
        if agent in self._rows:
            table = self.run.beliefs.iloc[self._rows[agent]]
            keys = {key: np.array(table[key].tolist()) for key in self._model.keys(np.zeros((1, self._model.size)))}
            yield from zip(table["round"].tolist(), _by_row(keys), strict=True)
        if (facts := self.run.summary["agents"].get(agent)) and facts["rounds"]:
            yield facts["rounds"], {key: np.ravel(value).tolist() for key, value in facts["belief"].items()}


def _by_row(keys: dict[str, Array]) -> list[dict[str, Any]]:
    """As the summary holds numbers, in which NaN equals itself."""
    columns = (as_json_value(values.reshape(len(values), -1)) for values in keys.values())
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
