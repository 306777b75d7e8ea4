#!/usr/bin/env bash
# Builds the image beliefwire-test without a registry: a base from Debian's packages, and wheels fetched beforehand.
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/beliefwire-test
if ! docker image inspect beliefwire-test-base >/dev/null 2>&1; then
    root=$(mktemp -d)
    trap 'rm -rf "$root"' EXIT
    debootstrap --variant=minbase --include=python3,python3-venv bookworm "$root" >/dev/null
    chmod 755 "$root"
    rm -rf "$root"/var/cache/apt/archives/*.deb
    tar -C "$root" -c . | docker import - beliefwire-test-base
fi
wheels=$cache/wheels-$(cat pyproject.toml constraints.txt | cksum | cut -d' ' -f1)
if [ ! -e "$wheels/complete" ]; then
    mkdir -p "$wheels"
    "${PYTHON:-python3}" -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], 'setuptools', sep='\n')" |
        "${PYTHON:-python3}" -m pip download -q -d "$wheels" -c constraints.txt --python-version 3.11 --only-binary :all: -r /dev/stdin
    touch "$wheels/complete"
fi
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
cp -a Dockerfile .dockerignore pyproject.toml constraints.txt README.md src agent coordinator protocol scenarios "$context"
cp -a "$wheels" "$context/wheels"
docker build -q --network none -t beliefwire-test --build-arg BASE=beliefwire-test-base --build-arg PIP_OPTIONS="--no-index -f /build" "$context"
