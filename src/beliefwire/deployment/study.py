"""A scenario as containers run it, on either platform."""

import re
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from beliefwire.agent.beliefs import FAMILIES, LOG_LIKELIHOODS
from beliefwire.coordinator.engines.capacity import MIB
from beliefwire.coordinator.engines.processes import Processes
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.scenario.bundle import bundle
from beliefwire.protocol.errors import InputError

FULL_IMAGE, HOST_IMAGE = "beliefwire", "beliefwire-host"
HOST_MIB, COORDINATOR_MIB = 128, 512  # before any agent
HOST_RESTARTS = 4  # A host that is refused, or has outlived its coordinator, must not be restarted for ever.
LONGEST_NAME = 40


def name_after(scenario: str) -> str:
    """A name that both platforms accept, from that of a scenario's file."""
    words = re.findall(r"[a-z0-9]+", Path(scenario).stem.lower())
    return "-".join(["beliefwire", *words])[:LONGEST_NAME].rstrip("-")


@dataclass
class Study:
    """In a container, the scenario and its files are in /scenario, the key in /keys, and results go to /work/runs."""

    plan: Plan
    name: str
    hosts: int
    image: str
    small_image: str | None  # for the hosts, if it has all that they need

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", self.name) or len(self.name) > LONGEST_NAME:
            raise InputError(
                f"--name: use up to {LONGEST_NAME} lower-case letters, digits and hyphens, starting with a letter."
            )
        if self.hosts > self.plan.network.size:
            raise InputError(f"--hosts: {self.hosts} hosts are too many for {self.plan.network.size} agents.")
        bundled = bundle(self.plan.as_table())
        self.scenario_text = tomli_w.dumps(bundled.table)
        self.files = bundled.data | {name: Path(file.path) for name, file in bundled.code_files.items()}
        self._code_folders = [folder for folder, code in bundled.code.items() if code in self.plan.code.values()]
        self.code = [name for name in bundled.code_files if name.partition("/")[0] in self._code_folders]

    @property
    def beyond_small_image(self) -> str:
        """What the hosts do that needs the full image, if anything. A user's code may import any package."""
        if self.plan.source is None:
            return "read their own observations"
        if self.plan.runs_users_code:
            return "run your own code"
        if self.plan.model.family not in (*FAMILIES, LOG_LIKELIHOODS):
            return "use a vector family or a likelihood from scipy"
        return ""

    @property
    def host_image(self) -> str:
        return self.small_image if self.small_image and not self.beyond_small_image else self.image

    @property
    def coordinator_command(self) -> list[str]:
        return ["run", "/scenario/scenario.toml", "--listen", "--hosts", str(self.hosts), "--keys", "/keys"]

    def host_command(self, coordinator: str, index: str, state: str) -> list[str]:
        """The index brings a restarted host back to the agents whose checkpoints are in `state`."""
        offered = [word for folder in self._code_folders for word in ("--code", f"/scenario/{folder}")]
        return ["host", coordinator, "--keys", "/keys", "--index", index, "--state", state, *offered]

    @property
    def host_memory_mib(self) -> int:
        return HOST_MIB + 2 * Processes.needs(self.plan).memory_bytes // MIB // self.hosts
