#!/bin/sh
# Removes the services, the rules and the program. --purge also removes state, keys and settings.
set -eu
PATH=$PATH:/usr/sbin:/sbin # plain `su` leaves them out

fail() {
  echo "uninstall.sh: $*" >&2
  exit 2
}

case $* in
  "" | --purge) ;;
  *) fail "usage: sudo /opt/fogward/uninstall.sh [--purge]" ;;
esac
[ "$(id -u)" = 0 ] || fail "this needs root: use sudo"

unit=/etc/systemd/system/fogward.service
console_unit=/etc/systemd/system/fogward-console.service
for each in $console_unit $unit; do
  [ ! -e "$each" ] || systemctl --quiet disable --now "${each##*/}"
done
# An agent that was killed has left its table. Adding it first makes the deletion always succeed.
nft 'add table inet fogward; delete table inet fogward'
nft 'add table inet fogward_listed; delete table inet fogward_listed'
rm -rf $unit $console_unit /opt/fogward /run/fogward
if [ "$(readlink /usr/local/bin/fogward)" = /opt/fogward/current/bin/fogward ]; then
  rm /usr/local/bin/fogward
fi

if [ $# = 0 ]; then
  echo "Fogward is removed. Its state stays in /var/lib/fogward, its keys and settings in /etc/fogward."
else
  rm -rf /var/lib/fogward /var/lib/fogward-console /etc/fogward $unit.d $console_unit.d
  if id fogward >/dev/null 2>&1; then
    userdel fogward
  fi
  echo "Fogward is removed, with its state, keys, settings and user."
fi
systemctl daemon-reload
# The NFLOG group that an agent holds as its lock on the table.
if grep -qs '^47470 ' /proc/net/netfilter/nfnetlink_log; then
  fail "an agent that systemd did not start is running, and will put its rules back: stop it"
fi
