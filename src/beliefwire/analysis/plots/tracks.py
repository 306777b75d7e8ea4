"""The beliefs of a run over hypotheses, arranged for drawing. Of several replicates, the first is taken."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.analysis.plots.style import GREY, HUES, hypothesis_labels, literal
from beliefwire.analysis.stored_run import NONE, StoredRun, choices, first_replicate, hypothesis_names
from beliefwire.protocol.errors import InputError, suggest
from beliefwire.protocol.faults import Misconduct, kinds_of

MOST_BANDS = 4  # More of them would hide one another.


class Tracks:
    def __init__(self, result: StoredRun) -> None:
        beliefs, self._result = first_replicate(result.beliefs), result
        self.names, self.agents = hypothesis_names(result.summary), pd.Index(result.agents["agent"])
        self.labels = hypothesis_labels(result.summary)
        self.has_bands = len(self.names) <= MOST_BANDS
        self.rounds, places = np.unique(beliefs["round"], return_inverse=True)
        self.logs = np.full((len(self.rounds), len(self.agents), len(self.names)), np.nan)  # NaN while one is absent
        self.logs[places, self.agents.get_indexer(beliefs["agent"])] = np.stack(beliefs["log_probabilities"])

    @cached_property
    def last(self) -> Array:
        """Each agent's last log-probabilities."""
        latest = -1 - (~np.isnan(self.logs[::-1, :, 0])).argmax(axis=0)
        return self.logs[latest, np.arange(len(self.agents))]

    @cached_property
    def choices(self) -> Indices:
        """The one likeliest hypothesis that each agent ends on."""
        return choices(self.last)

    def chosen(self, agent: Any) -> Mask:
        """The agent of this name, or else all that never misbehave."""
        if agent is None:
            honest = ~misbehaving(self._result)
            return honest if honest.any() else ~honest
        return np.asarray(self.agents == known_agent(self._result, agent))

    def describe(self, agents: Mask) -> str:
        if agents.sum() == 1:
            return f"agent {literal(self.agents[agents][0])}"
        return f"mean{' and range' * self.has_bands} of {agents.sum():,} agents"

    @cached_property
    def colours(self) -> dict[int, str]:
        """The same in every figure of a run. Of many hypotheses, those that are believed most get one."""
        share = np.nansum(np.exp(self.logs), axis=(0, 1)) / self.logs[..., 0].size
        ended_on = np.bincount(self.choices[self.choices != NONE], minlength=len(self.names))
        return dict(zip(sorted(np.argsort(-ended_on - share, kind="stable")[: len(HUES)].tolist()), HUES, strict=False))

    def groups(self, hypotheses: Indices) -> list[tuple[Mask, str, str]]:
        """These hypotheses by colour, each with its label. Those without a colour of their own come last, together."""
        others = (hypotheses != NONE) & ~np.isin(hypotheses, list(self.colours))
        distinct = np.unique(hypotheses[others])
        groups = [(hypotheses == index, colour, self.labels[index]) for index, colour in self.colours.items()]
        label = self.labels[distinct[0]] if len(distinct) == 1 else f"{len(distinct)} others"
        groups += [(others, GREY, label)]
        return [group for group in groups if group[0].any()]


def misbehaving(result: StoredRun) -> Mask:
    """The agents that lie or are stubborn at some time."""
    events = first_replicate(result.events).reindex(columns=["kind", "agent"])
    return result.agents["agent"].isin(events["agent"][events["kind"].isin(list(kinds_of(Misconduct)))]).to_numpy()


def known_agent(result: StoredRun, agent: Any) -> str:
    if str(agent) not in (names := result.agents["agent"].tolist()):
        raise InputError(f"There is no agent {agent!r}. {suggest(agent, names)}")
    return str(agent)
