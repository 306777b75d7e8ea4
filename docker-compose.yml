# The quickstart scenario, with a container for the coordinator and one for each of its five agents.
#
#   docker compose up                      runs it to the end, and leaves the run directory in ./results
#   docker compose run --rm coordinator    the same, and exits with the run's status
#
# For any other scenario: beliefwire deploy compose SCENARIO --hosts N

x-container: &container
  image: ${BELIEFWIRE_IMAGE:-beliefwire}
  pull_policy: never
  init: true
  cap_drop: [ALL]

services:
  # Makes the keys, and hands them and the results folder to the image's user.
  setup:
    image: ${BELIEFWIRE_IMAGE:-beliefwire}
    pull_policy: never
    build:
      context: .
      args:
        BASE: ${BELIEFWIRE_BASE:-python:3.13-slim}
        PIP_OPTIONS: ${BELIEFWIRE_PIP_OPTIONS:-}
    user: root
    network_mode: none
    entrypoint:
      - sh
      - -c
      - beliefwire keys /keys/coordinator --host-folder /keys/host --keep && chown -R 1000:1000 /keys && chown 1000 /work/runs
    volumes:
      - coordinator-key:/keys/coordinator
      - host-key:/keys/host
      - ./results:/work/runs

  agent:
    <<: *container
    command: [host, coordinator, --keys, /keys]
    deploy:
      replicas: 5
    depends_on:
      setup: { condition: service_completed_successfully }
    volumes:
      - host-key:/keys:ro

  coordinator:
    <<: *container
    hostname: coordinator
    command: [run, quickstart, --listen, --hosts, "5", --keys, /keys]
    depends_on:
      agent: { condition: service_started }
    volumes:
      - coordinator-key:/keys:ro
      - ./results:/work/runs

volumes:
  coordinator-key:
  host-key:
