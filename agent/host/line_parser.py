"""From one live line, or one item of a Python iterator, to readings."""

import csv
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf, isnan, nan
from typing import Any

from beliefwire.agent.cell_words import MISSING, OUTCOMES, YES_NO_FAMILIES
from beliefwire.agent.host.lines import LONGEST_LINE
from beliefwire.protocol.messages import Model

Reading = tuple[int, list[float]]  # an agent's number, and the values and covariates


class BadLine(ValueError):
    """Its message says what is wrong with the line."""


def _fold(cell: object) -> str:
    return str(cell).strip().casefold()


class LineParser:
    """Lines have the columns of the latest header. Before any, they have the agent, the values and the covariates."""

    def __init__(self, options: Mapping[str, Any], model: Model, agents: Sequence[str]) -> None:
        """`options` are the keys of the scenario's [observations]."""
        self._options, self._has_gaps = options, model.family == "gaussian-vector"
        self._agents = {_fold(name): n for n, name in enumerate(agents)} | {name: n for n, name in enumerate(agents)}
        self._agent_count, self._is_wide = len(agents), options.get("layout") == "columns"
        self._values, self._covariates = options.get("value") or ["value"], options.get("covariates") or []
        self._agent = options.get("agent", "agent")
        self._header: dict[str, int] | None = None
        self._separator: str | None = options.get("separator")
        self.symbols: Sequence[str] = model.options.get("symbols") or ()
        words = {word: float(number) for word, number in OUTCOMES.items()}
        self._words = dict.fromkeys(MISSING, nan) | (words if model.family in YES_NO_FAMILIES else {})
        self._words |= {_fold(word): float(number) for number, word in enumerate(self.symbols)}
        self._words |= {_fold(word): number for word, number in (options.get("map") or {}).items()}
        self._words |= {_fold(code): nan for code in options.get("missing") or ()}
        self._codes = {code for code in options.get("missing") or () if not isinstance(code, str)}

    @property
    def titles(self) -> list[str]:
        """Of a reading's columns."""
        return [str(title) for title in (*self._values, *self._covariates)]

    def parse(self, item: Any) -> list[Reading]:
        """Raises BadLine."""
        if isinstance(item, bytes):
            if len(item) > LONGEST_LINE:
                raise BadLine(f"it is longer than {LONGEST_LINE:,} bytes")
            item = item.decode(self._options.get("encoding") or "utf-8", "replace")
        if isinstance(item, str):
            if not (text := item.strip("\ufeff \r\n")) or text.startswith(self._options.get("comment", "#") or "\n"):
                return []
            item = self._cells(text)
        if isinstance(item, Mapping):
            return self._readings({_fold(key): place for place, key in enumerate(item)}, list(item.values()))
        if not hasattr(item, "__len__"):
            item = [item]
        cells = list(item)
        if self._is_header(cells):
            self._header = {_fold(cell): place for place, cell in enumerate(cells)}
            return []
        return self._readings(self._header, cells) if any(map(_fold, cells)) else []

    def _cells(self, text: str) -> Any:
        try:
            if text.startswith("{"):
                return json.loads(text)
            separator = self._separator or next((mark for mark in "\t;," if mark in text), " ")
            return (
                text.split()
                if separator == " "
                else next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            )
        except (ValueError, csv.Error, RecursionError) as error:
            raise BadLine(f"it cannot be read ({error})") from None

    def _is_header(self, cells: list[Any]) -> bool:
        titles = {_fold(cell) for cell in cells if isinstance(cell, str)}
        if self._is_wide:
            return self._header is None and not titles.isdisjoint(self._agents)
        wanted = [_fold(name) for name in (*self._values, *self._covariates) if isinstance(name, str)]
        return bool(wanted) and titles.issuperset(wanted)

    def _readings(self, header: dict[str, int] | None, cells: list[Any]) -> list[Reading]:
        if header is None:
            header = self._places_without_header(cells)
        if header and len(cells) != max(header.values()) + 1:
            raise BadLine(f"it has {len(cells)} cell(s), and not {max(header.values()) + 1}")

        def cell(name: int | str) -> Any:
            place = name - 1 if isinstance(name, int) else header.get(_fold(name), len(cells))
            if not 0 <= place < len(cells):
                raise BadLine(f"it has no column {name!r}")
            return cells[place]

        for name, wanted in (self._options.get("where") or {}).items():
            if _fold(cell(name)) not in map(_fold, wanted):
                return []
        if self._is_wide:
            found = [
                (self._agents[name], [self._number(cells[place])])
                for name, place in header.items()
                if name in self._agents
            ]
            return [reading for reading in found if not isnan(reading[1][0])]
        is_implied = self._agent_count == 1 and isinstance(self._agent, str) and _fold(self._agent) not in header
        agent = (
            0 if is_implied else self._agents.get(str(name := cell(self._agent)).strip(), self._agents.get(_fold(name)))
        )
        if agent is None:
            if self._options.get("unmatched") == "ignore":
                return []
            raise BadLine(f"{str(name)!r:.60} is none of the agents here")
        values, covariates = (
            [self._number(cell(name)) for name in names] for names in (self._values, self._covariates)
        )
        if all(map(isnan, values)):
            return []
        if any(map(isnan, covariates if self._has_gaps else [*values, *covariates])):
            raise BadLine("some parts of the reading are missing")
        return [(agent, [inf if isnan(value) else value for value in (*values, *covariates)])]

    def _places_without_header(self, cells: list[Any]) -> dict[str, int]:
        names = [self._agent, *self._values, *self._covariates]
        if self._is_wide:
            raise BadLine("no header has named the agents yet")
        if any(isinstance(name, int) for name in names):
            return {}
        return {
            _fold(name): place for place, name in enumerate(names[self._agent_count == 1 and len(cells) < len(names) :])
        }

    def _number(self, cell: Any) -> float:
        if (word := "" if cell is None else _fold(cell)) in self._words:
            return self._words[word]
        if not self.symbols and "_" not in word:
            with suppress(ValueError):
                # One comma before three digits could separate thousands.
                has_comma = self._options.get("decimal") == "," or (
                    "decimal" not in self._options and word[-4:-3] != ","
                )
                if (number := float(word.replace(",", ".") if has_comma else word)) < inf:
                    return nan if number in self._codes else number
        raise BadLine(f"{str(cell)!r:.60} is not {'one of the symbols' if self.symbols else 'a number'}")
