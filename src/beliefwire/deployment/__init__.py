"""Files that run a scenario under Docker Compose or Kubernetes."""

from dataclasses import dataclass
from pathlib import Path

import tomli_w

from beliefwire.coordinator.engines.capacity import MIB
from beliefwire.coordinator.engines.processes import Processes
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.scenario.bundle import bundle
from beliefwire.protocol.errors import InputError

USER_ID = 1000  # the image's
HOST_MIB, COORDINATOR_MIB = 128, 512  # before any agent


@dataclass
class Deployment:
    """In a container, the scenario and its files are in /scenario, the key in /keys, and results go to /work/runs."""

    plan: Plan
    hosts: int
    image: str

    def __post_init__(self) -> None:
        if self.hosts > self.plan.network.size:
            raise InputError(f"--hosts: {self.hosts} hosts are too many for {self.plan.network.size} agents.")
        if self.plan.source is None:
            raise InputError("observations.on_hosts: start each host by hand, with its own --observations file.")
        bundled = bundle(self.plan.as_table())
        self.scenario_text = tomli_w.dumps(bundled.table)
        self.files = bundled.data | {name: Path(file.path) for name, file in bundled.code_files.items()}
        self._code_folders = [folder for folder, code in bundled.code.items() if code in self.plan.code.values()]
        self.code = [name for name in bundled.code_files if name.partition("/")[0] in self._code_folders]

    @property
    def coordinator_command(self) -> list[str]:
        return ["run", "/scenario/scenario.toml", "--listen", "--hosts", str(self.hosts), "--keys", "/keys"]

    def host_command(self, coordinator: str) -> list[str]:
        offered = [word for folder in self._code_folders for word in ("--code", f"/scenario/{folder}")]
        return ["host", coordinator, "--keys", "/keys", *offered]

    @property
    def host_memory_mib(self) -> int:
        return HOST_MIB + 2 * Processes.needs(self.plan).memory_bytes // MIB // self.hosts
