"""Matching names that people spell in slightly different ways. The spelling that is kept is the first file's."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from beliefwire.protocol.errors import InputError, suggest

NAME_TITLES = ("id", "name", "node", "agent", "label")  # of a graph's column of names


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


class Matcher:
    """Finds a name as spelled or, where that leaves no doubt, apart from letter case, spaces and a trailing .0."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = {name: index for index, name in enumerate(names)}
        self._loose: dict[str, int] | None = None

    def find(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        if self._loose is None:
            folded = [fold(known) for known in self._exact]
            uses = Counter(folded)
            self._loose = {
                key: index for key, index in zip(folded, self._exact.values(), strict=True) if uses[key] == 1
            }
        return self._loose.get(fold(name), self._loose.get(fold(name).removesuffix(".0")))


def look_up(name: str, names: Iterable[str], complaint: str) -> str:
    """The name as it is spelled among `names`."""
    known = list(names)
    index = Matcher(known).find(name)
    if index is None:
        raise InputError(f"{complaint} {name!r}. {suggest(name, known)}")
    return known[index]
