"""The two errors that users see. A peer's misbehaviour is neither: it is counted and dropped."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input, refused before anything started."""


class RunError(RuntimeError):
    """A run that started and could not go on."""


def suggest(word: object, options: Iterable[object]) -> str:
    """A sentence that names the options nearest to a mistaken word, or the first few if none is near."""
    known = {str(option).casefold(): str(option) for option in options}
    near = [known[match] for match in get_close_matches(str(word).casefold(), known, n=3)]
    if near:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Choose from: {some(known.values(), 14)}." if known else "There are none to choose from."


def some(items: Iterable[object], most: int = 6) -> str:
    """A list that stays short."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")
