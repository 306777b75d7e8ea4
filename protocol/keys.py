"""The credentials that let hosts join a coordinator."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import zmq

from beliefwire.protocol.errors import InputError

FORMAT = 1
ROLES = ("coordinator", "host")


class Credentials(NamedTuple):
    secret: bytes
    peer: bytes  # the other role's public key

    def __repr__(self) -> str:
        return "Credentials(...)"


def key_path(place: Path, role: str) -> Path:
    return place if place.is_file() else place / f"{role}.key"


def make_keys(folder: Path, host_folder: Path) -> list[Path]:
    """Write coordinator.key and host.key, readable by their owner only. Existing keys are never replaced."""
    paths = [key_path(folder, "coordinator"), key_path(host_folder, "host")]
    if any(path.exists() for path in paths):
        raise InputError(f"{folder} holds keys already. Delete them first, or name another folder.")
    for path, text in zip(paths, new_keys().values(), strict=True):
        write_private(path, text)
    return paths


def new_keys() -> dict[str, str]:
    """The contents of each role's key file."""
    pairs = [zmq.curve_keypair() for _ in ROLES]
    return {
        role: json.dumps({"format": FORMAT, "role": role, "secret": secret.decode(), "peer": peer.decode()})
        for role, (_, secret), (peer, _) in zip(ROLES, pairs, reversed(pairs), strict=True)
    }


def write_private(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None


def read_keys(place: Path, role: str) -> Credentials:
    path = key_path(place, role)
    try:
        stored = json.loads(path.read_bytes())
        keys = Credentials(stored["secret"].encode(), stored["peer"].encode())
        fits = stored["format"] == FORMAT and stored["role"] == role and all(map(zmq.curve_public, keys))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Make keys with `beliefwire keys`, and pass --keys.") from None
    except (ValueError, KeyError, TypeError, AttributeError, zmq.ZMQError):
        fits = False
    if not fits:
        raise InputError(f"{path} is not a {role} key from `beliefwire keys`.")
    return keys
