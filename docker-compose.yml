# A fleet of eight agents under synthetic attack: `docker compose up`, then http://127.0.0.1:3000.
# `docker compose logs console` has the link to the console. docs/try.md lists the variables.
name: fogward

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: json-file
    options: { max-size: 5m, max-file: "2" }
  depends_on:
    setup: { condition: service_completed_successfully }

# Only `setup` builds this image; the other services wait for it.
x-fogward: &fogward
  <<: *confined
  image: fogward:compose
  pull_policy: never

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 2m

x-agent: &agent
  <<: *fogward
  command: [agent]
  # Also makes the broker stop last, so that the final verdicts are delivered.
  depends_on:
    setup: { condition: service_completed_successfully }
    mosquitto: { condition: service_started }
  environment:
    FOGWARD_KEYS: /keys
    FOGWARD_BROKER: mqtts://mosquitto
    FOGWARD_CONNTRACK: "false"
    FOGWARD_SIMULATED: "true"
    FOGWARD_PEERS: node-1:7470,node-2:7470,node-3:7470,node-4:7470,node-5:7470,node-6:7470,node-7:7470,node-8:7470
    FOGWARD_HTTP_LISTEN: 0.0.0.0:9470
    FOGWARD_DETECTOR: ${FOGWARD_DETECTOR:-pooled}
    FOGWARD_AGGREGATOR: ${AGGREGATOR_ADDRESS:-}
    # The rest suits the demo only: a prior with gaps, and traffic 120 times faster than life.
    FOGWARD_PRIOR: demo
    FOGWARD_GOSSIP_INTERVAL: "1"
    FOGWARD_RATE_LIMIT_SECONDS: "20"
    FOGWARD_BLOCK_SECONDS: "30"
    FOGWARD_LONGEST_SECONDS: "60"
    FOGWARD_UNPROVEN_SECONDS: "20"
  healthcheck:
    <<: *health
    test: [CMD, python3, -IS, /opt/deploy/probe.py, "9470", /readyz]

services:
  # Runs once at each start. It alone sees the CA's key, and it has no network.
  setup:
    <<: *fogward
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${PYTHON_IMAGE:-python:3.11-slim-bookworm}
    entrypoint: [sh, /opt/deploy/fill-volumes.sh]
    restart: "no"
    depends_on: {}
    network_mode: none
    # It gives each key to the user that its service runs as.
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    environment:
      AGGREGATOR_ADDRESS: ${AGGREGATOR_ADDRESS:-}
    volumes:
      - all-keys:/keys
      - node-1-key:/volumes/node-1
      - node-2-key:/volumes/node-2
      - node-3-key:/volumes/node-3
      - node-4-key:/volumes/node-4
      - node-5-key:/volumes/node-5
      - node-6-key:/volumes/node-6
      - node-7-key:/volumes/node-7
      - node-8-key:/volumes/node-8
      - generator-key:/volumes/generator
      - aggregator-key:/volumes/aggregator
      - console-key:/volumes/console
      - mosquitto-config:/volumes/mosquitto
      - prometheus-config:/volumes/prometheus
      - grafana-config:/volumes/grafana

  mosquitto:
    <<: *confined
    image: ${MOSQUITTO_IMAGE:-eclipse-mosquitto:2.0.22}
    user: "1883:1883" # the image's own user; as root it would need capabilities to become it
    ports: ["127.0.0.1:${MOSQUITTO_PORT:-8883}:8883"]
    volumes: ["mosquitto-config:/mosquitto/config:ro"]

  node-1:
    <<: *agent
    volumes: ["node-1-key:/keys:ro", "node-1-state:/var/lib/fogward"]
  node-2:
    <<: *agent
    volumes: ["node-2-key:/keys:ro", "node-2-state:/var/lib/fogward"]
  node-3:
    <<: *agent
    volumes: ["node-3-key:/keys:ro", "node-3-state:/var/lib/fogward"]
  node-4:
    <<: *agent
    volumes: ["node-4-key:/keys:ro", "node-4-state:/var/lib/fogward"]
  node-5:
    <<: *agent
    volumes: ["node-5-key:/keys:ro", "node-5-state:/var/lib/fogward"]
  node-6:
    <<: *agent
    volumes: ["node-6-key:/keys:ro", "node-6-state:/var/lib/fogward"]
  node-7:
    <<: *agent
    volumes: ["node-7-key:/keys:ro", "node-7-state:/var/lib/fogward"]
  node-8:
    <<: *agent
    volumes: ["node-8-key:/keys:ro", "node-8-state:/var/lib/fogward"]

  # Runs only with `--env-file deploy/aggregator.env`.
  aggregator:
    <<: *fogward
    profiles: [aggregator]
    command: >-
      aggregator --keys /keys --state-dir /var/lib/fogward --http-listen 0.0.0.0:9480
      --detector ${FOGWARD_DETECTOR:-svm} --prior demo --interval 1 --deadline 10
      ${AGGREGATOR_FLAGS:-}
    volumes: ["aggregator-key:/keys:ro", "aggregator-state:/var/lib/fogward"]
    healthcheck:
      <<: *health
      test: [CMD, python3, -IS, /opt/deploy/probe.py, "9480", /readyz]

  generator:
    <<: *fogward
    command: >-
      generator --broker mqtts://mosquitto --keys /keys --nodes 8 --named --http-listen 0.0.0.0:9471
      ${GENERATOR_FLAGS:-}
    volumes: ["generator-key:/keys:ro"]
    stop_grace_period: 1m # on a busy machine, making the next stretch of traffic takes a while
    healthcheck:
      <<: *health
      test: [CMD, python3, -IS, /opt/deploy/probe.py, "9471", /metrics]
    # A node that came late would miss the attack that it is the first to be shown.
    depends_on:
      node-1: { condition: service_healthy }
      node-2: { condition: service_healthy }
      node-3: { condition: service_healthy }
      node-4: { condition: service_healthy }
      node-5: { condition: service_healthy }
      node-6: { condition: service_healthy }
      node-7: { condition: service_healthy }
      node-8: { condition: service_healthy }

  # Its link has a secret that is new at each start.
  console:
    <<: *fogward
    command: >-
      console --published ${CONSOLE_PORT:-9490} --console-dir /var/lib/fogward --keys /keys --fleet
      --peers node-1@node-1:7470,node-2@node-2:7470,node-3@node-3:7470,node-4@node-4:7470,node-5@node-5:7470,node-6@node-6:7470,node-7@node-7:7470,node-8@node-8:7470
    ports: ["127.0.0.1:${CONSOLE_PORT:-9490}:9490"]
    volumes: ["console-key:/keys:ro", "console-state:/var/lib/fogward"]
    healthcheck:
      <<: *health
      test: [CMD, python3, -IS, /opt/deploy/probe.py, "9490", /healthz]

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=2d
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["prometheus-config:/etc/prometheus:ro", "prometheus-data:/prometheus"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *confined
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.3.3}
    read_only: false # its database holds nothing but what is provisioned, so it has no volume
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes: ["grafana-config:/etc/grafana/provisioning:ro"]
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/fleet.json
      # Everyone is a viewer, and no account exists.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      # Each of these would call out.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"

volumes:
  all-keys:
  node-1-key:
  node-1-state:
  node-2-key:
  node-2-state:
  node-3-key:
  node-3-state:
  node-4-key:
  node-4-state:
  node-5-key:
  node-5-state:
  node-6-key:
  node-6-state:
  node-7-key:
  node-7-state:
  node-8-key:
  node-8-state:
  generator-key:
  aggregator-key:
  aggregator-state:
  console-key:
  console-state:
  mosquitto-config:
  prometheus-config:
  prometheus-data:
  grafana-config:
