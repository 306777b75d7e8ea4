"""A sweep's folder, opened."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from beliefwire.analysis.stored_run import read_table
from beliefwire.coordinator.scenario.versioned import read_versioned
from beliefwire.protocol.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2


class StoredSweep:
    """Each table starts with the swept keys, and has the settings that finished."""

    def __init__(self, path: Path) -> None:
        if not is_sweep(path):
            raise InputError(f"{path} is not a sweep's folder: it has no sweep.json.")
        settings = read_versioned(path / "sweep.json", FORMAT, settings=list)["settings"]
        self.path, self.keys = path, list(dict.fromkeys(key for setting in settings for key in setting))

    @cached_property
    def table(self) -> "pd.DataFrame":
        """The final metrics of each setting and replicate."""
        return read_table(self.path / "sweep.parquet")

    @cached_property
    def curves(self) -> "pd.DataFrame":
        """The metrics of each setting, replicate and recorded round."""
        return read_table(self.path / "curves.parquet")

    @cached_property
    def errors(self) -> "pd.DataFrame":
        """The error probability of each setting, recorded round and agent, with its 95% interval."""
        return read_table(self.path / "errors.parquet")

    @cached_property
    def network_errors(self) -> "pd.DataFrame":
        """The same for the honest agents on average."""
        return read_table(self.path / "network_errors.parquet")


def is_sweep(path: Path) -> bool:
    return (path / "sweep.json").is_file()
