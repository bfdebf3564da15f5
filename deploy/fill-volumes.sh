#!/bin/sh
# The `setup` service: makes the keys that are missing, and fills each service's volume.
# Configuration travels the same way, since a bind mount fails under a strict umask or SELinux.
set -eu

FOGWARD_UID=10001
MOSQUITTO_UID=1883

# --compare leaves an unchanged file alone, as a running service may be reading it.
give_key() { # name, owner, volume
  install --compare -o "$2" -g "$2" -m 400 -t "$3" "/keys/$1"/*
}

give_configuration() { # folder, volume
  find "/opt/deploy/$1" -type f -printf '%P\n' | while read -r file; do
    install --compare -D -m 444 "/opt/deploy/$1/$file" "$2/$file"
  done
}

set --
for volume in /volumes/node-*; do
  set -- "$@" --node "${volume##*/}"
done
fogward init /keys --aggregator aggregator "$@"

for volume in /volumes/node-* /volumes/generator /volumes/aggregator; do
  give_key "${volume##*/}" "$FOGWARD_UID" "$volume"
done
give_key operator "$FOGWARD_UID" /volumes/console
give_key broker "$MOSQUITTO_UID" /volumes/mosquitto

give_configuration mosquitto /volumes/mosquitto
give_configuration prometheus /volumes/prometheus
give_configuration grafana/provisioning /volumes/grafana
# Or Prometheus would report an aggregator as down that was never meant to run.
[ -n "$AGGREGATOR_ADDRESS" ] || rm /volumes/prometheus/aggregator.yml
