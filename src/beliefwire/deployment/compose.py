"""A Compose file."""

from typing import Any

import yaml

from beliefwire.deployment import USER_ID, Deployment

SETUP = (
    "beliefwire keys /keys/coordinator --host-folder /keys/host --keep"
    f" && chown -R {USER_ID}:{USER_ID} /keys && chown {USER_ID} /work/runs"
)


def compose_file(deployment: Deployment) -> str:
    def mounts(names: list[str]) -> list[Any]:
        return [
            {"type": "bind", "source": str(deployment.files[n]), "target": f"/scenario/{n}", "read_only": True}
            for n in names
        ]

    def service(**settings: Any) -> dict[str, Any]:
        return {"image": deployment.image, "init": True, "cap_drop": ["ALL"], **settings}

    def after(name: str, condition: str) -> dict[str, Any]:
        return {name: {"condition": condition}}

    project = {
        "services": {
            "setup": {
                "image": deployment.image,
                "user": "root",
                "network_mode": "none",
                "entrypoint": ["sh", "-c", SETUP],
                "volumes": ["coordinator-key:/keys/coordinator", "host-key:/keys/host", "./results:/work/runs"],
            },
            "host": service(
                command=deployment.host_command("coordinator"),
                deploy={"replicas": deployment.hosts},
                depends_on=after("setup", "service_completed_successfully"),
                volumes=["host-key:/keys:ro", *mounts(deployment.code)],
            ),
            "coordinator": service(
                hostname="coordinator",
                command=deployment.coordinator_command,
                depends_on=after("host", "service_started"),
                configs=[{"source": "scenario", "target": "/scenario/scenario.toml"}],
                volumes=["coordinator-key:/keys:ro", "./results:/work/runs", *mounts(list(deployment.files))],
            ),
        },
        "configs": {"scenario": {"content": deployment.scenario_text}},
        "volumes": {"coordinator-key": {}, "host-key": {}},
    }
    return str(yaml.safe_dump(project, sort_keys=False, width=10_000)).replace("$", "$$")  # Compose expands a single $
