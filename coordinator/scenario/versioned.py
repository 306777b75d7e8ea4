"""Stored JSON files, each of which carries the number of its format."""

import json
from pathlib import Path
from typing import Any

from beliefwire.protocol.errors import InputError


def read_versioned(path: Path, newest: int, **kinds: type) -> dict[str, Any]:
    """`kinds` gives the type of each key that the file must have."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= newest and not all(isinstance(stored[key], kind) for key, kind in kinds.items()):
            raise TypeError
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is damaged, or is not beliefwire's.") from None
    if stored["format"] > newest:
        raise InputError(f"{path} has format {stored['format']}, and needs a newer beliefwire.")
    return dict(stored)
