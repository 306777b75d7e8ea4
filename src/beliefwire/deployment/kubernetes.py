"""Kubernetes objects: an Indexed Job for the hosts, a Job and a Service for the coordinator, keys and storage."""

import re
from base64 import b64encode
from typing import Any

import yaml

from beliefwire.deployment import COORDINATOR_MIB, USER_ID, Deployment
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.keys import new_keys
from beliefwire.protocol.messages import DEFAULT_PORT

CONFIG_MAP_BYTES = 1_000_000
AGENTS_PER_CORE = 250


def _key(file: str) -> str:
    """A ConfigMap's key may hold no slash, and only ASCII."""
    return re.sub(r"[^A-Za-z0-9._]", lambda match: f"-{ord(match[0]):x}-", file).replace("-2f-", "-")


def kubernetes_file(deployment: Deployment, name: str, data_claim: str | None) -> str:
    """With `data_claim`, the scenario's data files are to be put on that volume instead of in the ConfigMap."""
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,38}[a-z0-9])?", name):
        raise InputError("--name: use up to 40 lower-case letters, digits and hyphens, starting with a letter.")
    on_claim = {key: path.name for key, path in deployment.files.items() if data_claim and path.suffix != ".py"}
    inline = {key: path for key, path in deployment.files.items() if key not in on_claim}
    if sum(path.stat().st_size for path in inline.values()) + len(deployment.scenario_text) > CONFIG_MAP_BYTES:
        raise InputError(
            "The scenario's files are over a ConfigMap's 1 MB. Put them on a volume, and pass --data-claim."
        )
    coordinator = f"{name}-coordinator"

    def thing(version: str, kind: str, suffix: str, **body: Any) -> dict[str, Any]:
        return {
            "apiVersion": version,
            "kind": kind,
            "metadata": {"name": f"{name}-{suffix}", "labels": {"app": name}},
            **body,
        }

    def pod(role: str, arguments: list[str], millicores: int, memory_mib: int, files: list[str]) -> dict[str, Any]:
        key = {
            "secretName": f"{name}-keys",
            "defaultMode": 0o440,
            "items": [{"key": f"{role}.key", "path": f"{role}.key"}],
        }
        container = {
            "name": role,
            "image": deployment.image,
            "args": arguments,
            "resources": {"requests": {"cpu": f"{millicores}m", "memory": f"{memory_mib}Mi"}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [
                {"name": "key", "mountPath": "/keys", "readOnly": True},
                *(
                    {"name": "scenario", "mountPath": f"/scenario/{file}", "subPath": _key(file), "readOnly": True}
                    for file in files
                ),
            ],
        }
        user = {
            "runAsNonRoot": True,
            "runAsUser": USER_ID,
            "fsGroup": USER_ID,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        return {
            "metadata": {"labels": {"app": name, "role": role}},
            "spec": {
                "restartPolicy": "Never",
                "automountServiceAccountToken": False,
                "enableServiceLinks": False,
                "securityContext": user,
                "containers": [container],
                "volumes": [
                    {"name": "key", "secret": key},
                    {"name": "scenario", "configMap": {"name": f"{name}-scenario"}},
                ],
            },
        }

    def attach(template: dict[str, Any], volume: str, claim: str, mounts: list[dict[str, Any]]) -> None:
        template["spec"]["volumes"].append({"name": volume, "persistentVolumeClaim": {"claimName": claim}})
        template["spec"]["containers"][0]["volumeMounts"] += [{"name": volume, **mount} for mount in mounts]

    lead = pod("coordinator", deployment.coordinator_command, 500, COORDINATOR_MIB, ["scenario.toml", *inline])
    attach(lead, "results", f"{name}-results", [{"mountPath": "/work/runs"}])
    if data_claim:
        attach(
            lead,
            "data",
            data_claim,
            [{"mountPath": f"/scenario/{key}", "subPath": file, "readOnly": True} for key, file in on_claim.items()],
        )
    millicores = max(100, 1000 * deployment.plan.network.size // deployment.hosts // AGENTS_PER_CORE)
    arguments = [
        *deployment.host_command(coordinator),
        "--index",
        "$(JOB_COMPLETION_INDEX)",
        "--advertise",
        "$(POD_IP)",
    ]
    host = pod("host", arguments, millicores, deployment.host_memory_mib, deployment.code)
    host["spec"]["containers"][0]["env"] = [
        {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    ]
    count = deployment.hosts
    objects = [
        thing("v1", "Secret", "keys", stringData={f"{role}.key": text for role, text in new_keys().items()}),
        thing(
            "v1",
            "ConfigMap",
            "scenario",
            data={"scenario.toml": deployment.scenario_text},
            binaryData={_key(key): b64encode(path.read_bytes()).decode() for key, path in inline.items()},
        ),
        thing(
            "v1",
            "PersistentVolumeClaim",
            "results",
            spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        ),
        thing(
            "v1",
            "Service",
            "coordinator",
            spec={"selector": lead["metadata"]["labels"], "ports": [{"port": DEFAULT_PORT}]},
        ),
        thing("batch/v1", "Job", "coordinator", spec={"backoffLimit": 0, "template": lead}),
        thing(
            "batch/v1",
            "Job",
            "hosts",
            # A pod that dies is replaced under the same index, and its agents rejoin.
            spec={
                "completionMode": "Indexed",
                "completions": count,
                "parallelism": count,
                "backoffLimit": 3 * count,
                "template": host,
            },
        ),
    ]
    return "---\n".join(yaml.safe_dump(item, sort_keys=False) for item in objects)
