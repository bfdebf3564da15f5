# One agent that guards the host it runs on. docs/install.md describes it.
name: fogward-gateway

services:
  agent:
    image: fogward:gateway
    pull_policy: build
    build: &build
      context: ../..
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${PYTHON_IMAGE:-python:3.11-slim-bookworm}
        PACKAGES: nftables
    command: [agent, --config, /etc/fogward/fogward.toml]
    network_mode: host
    uts: host # a node without keys takes the host's name
    # Docker gives no ambient capabilities, so only root can use this one.
    user: "0:0"
    cap_drop: [ALL]
    cap_add: [NET_ADMIN]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    mem_limit: 400m
    pids_limit: 256
    restart: unless-stopped
    environment:
      # Not the image's own folder, which belongs to its ordinary user.
      FOGWARD_STATE_DIR: /state
    volumes:
      - state:/state
      - host-files:/run/fogward-host:ro
      - { type: bind, source: /etc/fogward, target: /etc/fogward, read_only: true }
    healthcheck:
      test: [CMD, python3, -IS, /opt/deploy/probe.py, "9470", /readyz]
      start_period: 2m
    logging: &logging
      driver: json-file
      options: { max-size: 5m, max-file: "2" }
    depends_on: [host-files]

  # Copies the files that name the host's DNS, DHCP and NTP servers, so that the agent protects them.
  host-files:
    image: fogward:gateway-host-files
    pull_policy: build
    build: *build
    entrypoint: [python3, /opt/deploy/copy_host_files.py, /host, /run/fogward-host]
    network_mode: none
    user: "0:0" # only root may read some leases
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    mem_limit: 100m
    restart: unless-stopped
    volumes:
      - /:/host:ro
      - host-files:/run/fogward-host
    logging: *logging

  # Runs only with `--profile console`. `docker compose logs console` says how to reach it.
  console:
    profiles: [console]
    image: fogward:gateway-console
    pull_policy: build
    build: *build
    command: console --config /etc/fogward/fogward.toml --console-dir /console ${CONSOLE_FLAGS:-}
    network_mode: host
    uts: host # for the names in its certificate
    user: "0:0" # only the agent's user may open its socket
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    mem_limit: 200m
    pids_limit: 128
    restart: unless-stopped
    environment:
      FOGWARD_STATE_DIR: /state
    volumes:
      - state:/state:ro
      - console:/console
      - type: bind
        source: /etc/fogward/fogward.toml
        target: /etc/fogward/fogward.toml
        read_only: true
    logging: *logging

volumes:
  state:
  console:
  host-files:
