#!/bin/sh
# Installs or upgrades the agent as a systemd service. docs/install.md describes it.
set -eu
umask 022
PATH=$PATH:/usr/sbin:/sbin # plain `su` leaves them out

USAGE="usage: sudo deploy/install.sh [--extras onnx,privacy]
  [--console | --console-lan | --no-console] [BUNDLE]"
KEY_FILES="ca.pem cert.pem key.pem crl.pem"
PROGRAM=/opt/fogward
SETTINGS=/etc/fogward/fogward.toml
UNIT=/etc/systemd/system/fogward.service
CONSOLE_UNIT=/etc/systemd/system/fogward-console.service
CONSOLE_SETTINGS=/etc/fogward/console.env
checkout=$(dirname "$(dirname "$(readlink -f "$0")")")

fail() {
  echo "install.sh: $*" >&2
  exit 2
}

check_bundle() {
  for file in fogward.toml $KEY_FILES; do
    [ -f "$bundle/$file" ] ||
      fail "$bundle has no $file. A bundle is a node's folder from \`fogward init\`"
  done
}

check_host() {
  [ "$(id -u)" = 0 ] || fail "this needs root: use sudo"
  [ -d /run/systemd/system ] || fail "this host does not run systemd; docs/install.md has other ways"
  command -v nft >/dev/null && /usr/bin/python3 -c 'import ensurepip' 2>/dev/null ||
    fail "first run: apt install nftables python3-venv"
  /usr/bin/python3 "$checkout/deploy/check_python.py" ||
    fail "use 64-bit Debian or Raspberry Pi OS, release 12 or 13, or see docs/install.md"
}

# Beside the running version, which is untouched if any of this fails.
build() {
  mkdir -p $PROGRAM
  exec 9<$PROGRAM
  flock --nonblock 9 || fail "another install.sh is running"
  new=$(mktemp -d $PROGRAM/venv.XXXXXX)
  trap 'rm -rf "$new"' EXIT
  trap 'exit 1' HUP INT TERM
  chmod 755 "$new"
  echo "Installing into $new"
  /usr/bin/python3 -m venv "$new"
  wanted=$extras
  [ "$console" = no ] || wanted=${extras:+$extras,}console
  "$new/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check --only-binary :all: \
    --constraint "$checkout/constraints.txt" "$checkout${wanted:+[$wanted]}" ||
    fail "pip failed, so nothing has changed"
  echo "$extras" >"$new/extras"
  if [ -n "$bundle" ]; then
    "$new/bin/python" "$checkout/deploy/check_settings.py" "$bundle/fogward.toml" "$bundle"
  elif [ -e $SETTINGS ]; then
    "$new/bin/python" "$checkout/deploy/check_settings.py" $SETTINGS
  fi || fail "the settings or keys are refused, so nothing has changed"
}

# The running agent's problems with what its settings name, one a line. It guards on despite them.
unmet_settings() {
  $PROGRAM/current/bin/fogward status --json 2>/dev/null | /usr/bin/python3 -c '
import json, re, sys
for each in json.loads(sys.stdin.read() or "{}").get("problems", []):
    if re.fullmatch(r".*_listen|decoy port .*|model|prior|keys", each["part"]):
        print(each["text"])'
}

# The state too: an agent with other settings forgets the mode and model that an operator chose.
keep_a_way_back() {
  unmet_before=$(unmet_settings)
  before=$(mktemp -d $PROGRAM/before.XXXXXX)
  trap 'rm -rf "$new" "$before"; systemctl start fogward' EXIT
  systemctl stop fogward
  cp -a $UNIT $PROGRAM/current "$before"
  cp -aT /etc/fogward/ "$before/settings"
  cp -aT /var/lib/fogward/ "$before/state"
  trap go_back EXIT
}

go_back() {
  trap '' HUP INT TERM
  systemctl --quiet stop fogward
  rm -r "$new"
  find /etc/fogward/ /var/lib/fogward/ -mindepth 1 -delete
  cp -aT "$before/settings" /etc/fogward/
  cp -aT "$before/state" /var/lib/fogward/
  mv "$before/fogward.service" $UNIT
  mv -T "$before/current" $PROGRAM/current
  rm -r "$before"
  systemctl daemon-reload
  systemctl start fogward
  fail "the earlier version is running again, with its settings, keys and state"
}

configure() {
  systemd-sysusers --inline 'u fogward - "Fogward agent" /var/lib/fogward'
  install -d /etc/fogward
  if [ -n "$bundle" ]; then
    install -d -g fogward -m 750 /etc/fogward/keys
    for file in $KEY_FILES; do
      install --compare -g fogward -m 640 "$bundle/$file" /etc/fogward/keys/
    done
    cmp -s "$bundle/fogward.toml" $SETTINGS ||
      install --verbose --backup=numbered -m 644 "$bundle/fogward.toml" $SETTINGS
  elif [ ! -e $SETTINGS ]; then
    echo "# The agent's settings. docs/reference/settings.md lists them all." >$SETTINGS
  fi
}

start() {
  install -m 644 "$checkout/deploy/systemd/fogward.service" $UNIT
  install -m 755 "$checkout/deploy/uninstall.sh" $PROGRAM/
  ln -sfn "$new" $PROGRAM/current
  ln -sfn $PROGRAM/current/bin/fogward /usr/local/bin/fogward
  systemctl daemon-reload
  systemctl --quiet enable fogward
  if ! systemctl restart fogward; then
    journalctl --no-pager --output cat --lines 10 --unit fogward >&2
    fail "the agent does not start, as its log above shows"
  fi
  if unmet_settings | grep -Fvx -e "$unmet_before" >&2; then
    fail "the agent starts, but not with all that its settings ask for"
  fi
  trap - EXIT
  find $PROGRAM -maxdepth 1 \( -name 'venv.*' -o -name 'before.*' \) ! -path "$new" -exec rm -r {} +
}

# After the agent is safely up: a console that fails is no reason to take an upgrade back.
start_console() {
  if [ ! -e $CONSOLE_SETTINGS ]; then
    # Only root reads it, as it may come to hold FOGWARD_CONSOLE_PASSWORD.
    install -m 600 /dev/null $CONSOLE_SETTINGS
    printf '%s\n' "# Flags of \`fogward console\`. docs/console-access.md describes them." \
      CONSOLE_FLAGS= >$CONSOLE_SETTINGS
  fi
  if [ "$console" = lan ] && ! grep -q '^CONSOLE_FLAGS=.*--lan\b' $CONSOLE_SETTINGS; then
    grep -q ^CONSOLE_FLAGS= $CONSOLE_SETTINGS || printf '\nCONSOLE_FLAGS=\n' >>$CONSOLE_SETTINGS
    sed -Ei "s/^CONSOLE_FLAGS=[\"']?/&--lan /" $CONSOLE_SETTINGS
  fi
  install -m 644 "$checkout/deploy/systemd/fogward-console.service" $CONSOLE_UNIT
  systemctl daemon-reload
  systemctl --quiet enable fogward-console
  if ! systemctl restart fogward-console; then
    journalctl --no-pager --output cat --lines 10 --unit fogward-console >&2
    echo "install.sh: the agent is running, but the console does not start, as its log above" \
      "shows. Its flags are in $CONSOLE_SETTINGS" >&2
    exit 1
  fi
  cat /var/lib/fogward-console/link
  echo "To see this again: sudo cat /var/lib/fogward-console/link"
  grep -q '^CONSOLE_FLAGS=.*--' $CONSOLE_SETTINGS ||
    echo "To reach it from a phone: sudo deploy/install.sh --console-lan"
}

remove_console() {
  systemctl --quiet disable --now fogward-console
  rm $CONSOLE_UNIT
  systemctl daemon-reload
}

bundle=
console=no
[ ! -e $CONSOLE_UNIT ] || console=yes
unmet_before=
extras=$(cat $PROGRAM/current/extras 2>/dev/null || true)
while [ $# -gt 0 ]; do
  case $1 in
    -h | --help) echo "$USAGE" && exit ;;
    --extras) [ $# -gt 1 ] || fail "$USAGE"; extras=$2; shift ;;
    --console) console=yes ;;
    --console-lan) console=lan ;;
    --no-console) console=no ;;
    -* | "") fail "$USAGE" ;;
    *) [ -z "$bundle" ] || fail "$USAGE"; bundle=$1 ;;
  esac
  shift
done
echo "$extras" | grep -Eqx '((onnx|privacy)(,(onnx|privacy))?)?' ||
  fail "a gateway's extras are onnx and privacy, not $extras"

[ -z "$bundle" ] || check_bundle
check_host
build
if systemctl --quiet is-active fogward; then
  keep_a_way_back
else
  trap - EXIT # with nothing better to return to, the new program stays, for `fogward doctor`
fi
configure
start

fogward=$PROGRAM/current/bin/fogward
echo "Fogward $($fogward --version) is running. $($fogward mode)"
echo "Next: sudo fogward doctor --config $SETTINGS"
grep -qsw memory /sys/fs/cgroup/cgroup.controllers || [ -d /sys/fs/cgroup/memory ] ||
  echo "The memory cap has no effect until cgroup_enable=memory is on the kernel's command line."
if [ "$console" != no ]; then
  start_console
elif [ -e $CONSOLE_UNIT ]; then
  remove_console
fi
