#!/usr/bin/env bash
# Builds the images beliefwire-test and beliefwire-test-host without a registry: a base from Debian's packages, and
# wheels fetched beforehand. `tests/image.sh DIR` only fills that folder with what such a build needs.
set -euo pipefail
context=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'wait; rm -rf "$work"' EXIT

build_base() {
    local packages=python3,python3-venv,libstdc++6,mosquitto,mosquitto-clients
    # The label tells a base that has these packages from an older one.
    [ -z "$(docker images -q --filter "label=packages=$packages" beliefwire-test-base)" ] || return 0
    mmdebstrap --quiet --variant=essential --include="$packages" bookworm "$work/root.tar"
    docker import --change "LABEL packages=$packages" "$work/root.tar" beliefwire-test-base
}

fill_context() {
    local needs wheels
    needs=$("${PYTHON:-python3}" -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], 'setuptools', sep='\n')")
    wheels=${XDG_CACHE_HOME:-$HOME/.cache}/beliefwire-test/wheels-$(cat - constraints.txt <<<"$needs" | cksum | cut -d' ' -f1)
    if [ ! -e "$wheels/complete" ]; then
        mkdir -p "$wheels"
        "${PYTHON:-python3}" -m pip download -q -d "$wheels" -c constraints.txt --python-version 3.11 --only-binary :all: -r /dev/stdin <<<"$needs"
        touch "$wheels/complete"
    fi
    mkdir -p "$1"
    cp -a Dockerfile .dockerignore docker-compose.yml pyproject.toml constraints.txt README.md src agent coordinator protocol scenarios "$1"
    cp -a "$wheels" "$1/wheels"
}

if [ -n "$context" ]; then
    fill_context "$context"
    exit
fi
# The container tests wait for this lock, so the other tests can run during the build.
exec 9<tests/image.sh
flock 9
fill_context "$work/context" &
filling=$!
build_base
wait "$filling"
options=(-q --network none --build-arg BASE=beliefwire-test-base --build-arg PIP_OPTIONS="--no-index -f /build")
docker build "${options[@]}" -t beliefwire-test "$work/context"
docker build "${options[@]}" -t beliefwire-test-host --target host "$work/context"
