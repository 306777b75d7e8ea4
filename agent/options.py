"""A rule's options as TOML and msgpack hold them, where a numpy array is `{ array = [...], dtype = "float64" }`."""

from datetime import date, time
from typing import Any

import numpy as np

LARGEST_ARRAY = 250_000  # numbers; the stored scenario must stay small enough to be read again


def encode_option(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and (value.dtype.kind == "U" or np.can_cast(value.dtype, float)):
        if value.size > LARGEST_ARRAY:
            raise ValueError(f"an array of {value.size:,} values is over the limit of {LARGEST_ARRAY:,}")
        dtype = "str" if value.dtype.kind == "U" else value.dtype.name
        return {"array": value.tolist(), "dtype": dtype} if isinstance(value, np.ndarray) else value.item()
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: encode_option(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode_option(item) for item in value]
    if isinstance(value, float | str | date | time) or (isinstance(value, int) and -(2**63) <= value < 2**64):
        return value
    raise ValueError(
        f"{value!r:.60} can be neither stored nor sent to agents. "
        "Use numbers, text, numpy arrays of these, lists, and dicts with text keys"
    )


def decode_option(value: Any) -> Any:
    """A new copy, so that agents in one process share nothing."""
    if isinstance(value, dict) and value.keys() == {"array", "dtype"}:
        return np.array(value["array"], value["dtype"])
    if isinstance(value, dict):
        return {key: decode_option(item) for key, item in value.items()}
    if isinstance(value, list):
        return [decode_option(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value
